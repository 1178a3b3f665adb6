"""A policy of your own, which deletes the first object that its request names.

vwjax eval --policy examples/custom_policy.py:Deleter --data generated --limit 32 --out runs/deleter
"""

import json
import re

from vwjax.agent import Reply


class Deleter:
    def __init__(self, closing="Done."):
        self.closing = closing

    def respond(self, episodes):
        return [Reply(self.closing if each.replies else self.first_turn(each)) for each in episodes]

    def first_turn(self, episode):
        request, _, map_text = episode.observations[0].text.partition("Map:")
        for name, number in re.findall(r"^- (\D+) (\d+)", map_text, re.M):
            if name in request:
                call = {"name": "asset_delete", "arguments": {"id": int(number)}}
                return f"<tool_call>{json.dumps(call)}</tool_call>"
        return self.closing
