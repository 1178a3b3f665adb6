"""The wording of prompts: vwjax's own, or a user's from a TOML file or a clone of the released
repository."""

import functools
import re
from pathlib import Path
from typing import Literal

from pydantic import field_validator

from vwjax.agent.briefs import fact_lines
from vwjax.agent.observations import AXES, DONE_ADVICE, system_prompt
from vwjax.agent.released.clone import read_clone
from vwjax.agent.released.texts import SEARCH_FRAME
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.case import Case
from vwjax.data.datasets.parquet import IMAGE_MARK
from vwjax.render.cameras import VIEWS
from vwjax.utils.errors import InputError, located
from vwjax.utils.files import JsonObject, parse_json, read_text
from vwjax.utils.records import Lenient, validated
from vwjax.utils.settings import Settings, parse_toml, with_overrides

# The second names are the released prompts' own, so that those can be pasted as they are.
_FIELDS = {
    **{name: name for name in ("request", "theme", "map", "assets", "results")},
    **dict.fromkeys(("scene_description", "user_query"), "request"),
    "element_info": "map",
    "component_info": "assets",
}
_FIELD = re.compile(r"\{(\w+)\}")
_MISLABELLED = f"Views from the left, right, front, back and top: {IMAGE_MARK}"


class _ToolSchema(Lenient):
    function: JsonObject


class Wording(Settings):
    system: str | None = None  # it is never filled in, so its braces need no care
    first: str | None = None
    later: str | None = None
    later_without_views: str | None = None
    tools: str | None = None  # in place of the file's own

    @field_validator("first", "later", "later_without_views")
    @classmethod
    def _check_fields(cls, template: str | None) -> str | None:
        if unknown := [name for name in _FIELD.findall(template or "") if name not in _FIELDS]:
            raise ValueError(f"{{{unknown[0]}}} is not one of {', '.join(_FIELDS)}")
        return template


class Templates(Settings):
    version: Literal[1] = 1
    tools: str | None = None  # JSON: the schemas that a model is shown
    search_frame: tuple[str, str] = SEARCH_FRAME  # before and after the `vwe` dialect's hits
    refine: Wording = Wording()
    generate: Wording = Wording()


_RELEASED = Templates(
    refine=Wording(
        first=f"Theme: {{theme}}\nRequest: {{request}}\n{_MISLABELLED}\n"
        "The map:\n{map}\nNames that may be added: {assets}",
        later=f"{{results}}\nThe map now:\n{{map}}\n{_MISLABELLED}",
    ),
    generate=Wording(
        first="{request}",
        later=f"{{results}}\nThe map now:\n{{map}}\n{_MISLABELLED}",
        later_without_views="{results}\nThe map is empty.",
    ),
)
_RELEASED_SYSTEM = (
    "Build or edit the 3D world with the tools. Units are metres, and z is up. "
    "A reply without a call ends your work."
)


@functools.lru_cache(maxsize=8)
def _read_templates(path: Path, stamp: int, language: str, as_trainer: bool) -> Templates:
    text = "" if path.is_dir() else read_text(path)
    with located(path):
        tables = read_clone(path, language, as_trainer) if path.is_dir() else parse_toml(text)
        templates = with_overrides(Templates(), tables)
        with located("tools"):
            for tools in (templates.tools, templates.refine.tools, templates.generate.tools):
                validated(list[_ToolSchema], parse_json(tools or "[]"))
    return templates


class Prompts:
    def __init__(self, settings: EpisodeSettings) -> None:
        self._settings, self.users, path = settings, Templates(), settings.templates
        if path and not path.exists():
            raise InputError(
                f"episode.templates: {path}: no such file or folder. Give a file of templates, "
                "or a clone of the released repository with --prompts-from CLONE"
            )
        if path:
            chosen = settings.clone_language, settings.is_trainers
            self.users = _read_templates(path.resolve(), path.stat().st_mtime_ns, *chosen)
        self.search_frame = self.users.search_frame
        self._own = _RELEASED if settings.observation == "released" else Templates()

    def tools(self, case: Case | None) -> list[JsonObject] | None:
        """Returns the user's schemas for a case. With no case, they are construction's."""
        given = (
            self._template(case, "tools") if case else self.users.generate.tools
        ) or self.users.tools
        return parse_json(given) if given else None

    def system(self, case: Case) -> str:
        given = self._template(case, "system")
        ending = f"\n{DONE_ADVICE}" if self._settings.done_tag else ""
        if given is None and self._settings.observation == "default":
            return system_prompt(self._settings, case) + ending
        stated = f"\n{AXES}" if self._settings.state_axes else ""
        return (_RELEASED_SYSTEM if given is None else given) + stated + ending

    def observation(
        self, case: Case, map_text: str, results: list[str] | None, has_views: bool = True
    ) -> tuple[str, int | None]:
        """Returns an observation's text, and where in it the images stand. `results` is None on the
        first turn."""
        whitelist = case.catalog.whitelist
        template = self._template(case, "first" if results is None else "later")
        if results is not None and not has_views:
            template = self._template(case, "later_without_views") or template
        if template is None:
            is_listed = whitelist and self._settings.list_assets
            assets = [f"Assets: {', '.join(whitelist)}"] if is_listed else []
            if results is None and self._settings.request_last:
                lines = [*fact_lines(case, self._settings), *assets, map_text]
                return (shared := "\n".join(lines)) + f"\n{case.request}", len(shared)
            if results is None:
                results = [case.request, *fact_lines(case, self._settings), *assets]
            return "\n".join([*results, map_text]), None
        if (views := self._settings.views) != VIEWS or self._settings.mosaic:
            labelled = f"Views from the {', '.join(views)}: {IMAGE_MARK}" if views else ""
            template = template.replace(_MISLABELLED, labelled)
        values = {
            "request": case.request,
            "theme": str(case.query.get("theme") or ""),
            "map": map_text,
            "assets": str(list(whitelist)),
            "results": "\n".join(results or ()),
        }
        # Split before it is filled in, so that a request cannot hold a mark or a field.
        before, *after = (
            _FIELD.sub(lambda found: values[_FIELDS[found[1]]], part)
            for part in template.split(IMAGE_MARK)
        )
        before = before.lstrip("\n") if template.startswith("{results}") else before
        return before + "".join(after), len(before) if after else None

    def _template(self, case: Case, key: str) -> str | None:
        table = "generate" if case.route == "generate" else "refine"
        given = (getattr(getattr(each, table), key) for each in (self.users, self._own))
        return next((each for each in given if each is not None), None)
