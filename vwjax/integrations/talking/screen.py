"""What a chat shows. A model's text never reaches the terminal as control codes or markup."""

from rich.console import Console

from vwjax.agent.transcript import Turn
from vwjax.utils.text import printable

_RESULT_LINES = 6


class Screen:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._is_streaming = False

    def stream(self, text: str) -> None:
        self._is_streaming = True
        self._print(text, end="")

    def turn(self, turn: Turn, results: list[str]) -> None:
        if not self._end_line():
            for text, style in ((turn.thought, "dim"), (turn.said, "")):
                self._print(text, style, end="\n" * bool(text))
        for call in turn.calls:
            if not call.startswith("error:"):  # its result says that
                self._print(f"  {call}", "cyan")
        for result in results:
            lines = result.splitlines()[:_RESULT_LINES]
            self._print(
                "\n".join(f"    {line}" for line in lines),
                "red" if result.startswith("error:") else "dim",
            )

    def note(self, text: str) -> None:
        self._end_line()
        self._print(text, "bold")

    def _end_line(self) -> bool:
        was_streaming, self._is_streaming = self._is_streaming, False
        self._print("\n" * was_streaming, end="")
        return was_streaming

    def _print(self, text: str, style: str = "", end: str = "\n") -> None:
        self._console.print("\n".join(map(printable, text.split("\n"))), style=style, end=end)
