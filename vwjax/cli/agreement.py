"""`vwjax agreement`"""

import json as json_module
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tyro

from vwjax.cli.evaluations import Folders, opened
from vwjax.cli.flags import Json
from vwjax.evaluation.tables import percent
from vwjax.reports.agreement import between_judges, with_people
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.utils.text import printable


@dataclass(frozen=True)
class AgreementOptions:
    """Compare the verifier with people's ratings, or with another judge."""

    folders: Folders
    ratings: tuple[Path, ...] = ()
    """Rating files that were saved from the page of `vwjax review`."""
    against: tuple[Path, ...] = ()
    """Copies of the same evaluations that were run again with another --judge."""
    json: Json = False


def main(arguments: list[str]) -> int:
    options = tyro.cli(AgreementOptions, args=arguments, prog="vwjax agreement")
    if bool(options.ratings) == bool(options.against):
        raise InputError("give either --ratings or --against")
    runs = opened(options.folders)
    found = (
        with_people(runs, options.ratings)
        if options.ratings
        else between_judges(runs, opened(options.against))
    )
    print(json_module.dumps(found) if options.json else "\n".join(map(printable, _lines(found))))
    return 0


def _decimal(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"


def _lines(found: JsonObject) -> Iterator[str]:
    if "ratings" in found:
        yield f"{'ratings':>8}{'human Pass@1':>14}{'hallucination':>15}{'reply, of 5':>13}"
        for name, each in {"all": found, **found["systems"]}.items():
            shares = (
                f"{percent(each['human_pass_at_1']):>14}{percent(each['hallucination_rate']):>15}"
            )
            yield f"{each['ratings']:8}{shares}{each['reply_quality']:13.2f}  {name}"
        if found["unfinished"]:
            yield f"Episodes that are only partly rated, and not counted: {found['unfinished']}"
        yield f"Ratings of episodes that are not in these folders: {found['unmatched']}" * bool(
            found["unmatched"]
        )
    yield f"{'':12}{'pairs':>6}{'agreement':>11}{'kappa':>11}"
    for aspect, each in found["agreement"].items():
        yield f"{aspect:12}{each['pairs']:6}{percent(each['raw']):>11}{_decimal(each['kappa']):>11}"
    yield f"Spearman's rho over {len(found['systems'])} systems: {_decimal(found['spearman_rho'])}"
