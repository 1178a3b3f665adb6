"""`vwjax score`"""

import json as json_module
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean

import tyro

from vwjax.cli.flags import FolderAssets
from vwjax.cli.libraries import chosen_library
from vwjax.data.library import Library, builtin_library, read_item_infos
from vwjax.data.own_criteria import load_criteria
from vwjax.data.queries import HARD
from vwjax.evaluation.result_folders import read_results
from vwjax.scoring.blame import in_words
from vwjax.scoring.score_files import score_results
from vwjax.utils.errors import InputError
from vwjax.utils.files import JsonObject
from vwjax.utils.text import printable
from vwjax.verifier.rules import Rules, RulesName, StrictRules, VweRules, changes_in_words

_DEFAULT_THRESHOLDS = StrictRules()
_FAULTS_SHOWN = 8  # of each kind, in a line of text


@dataclass(frozen=True)
class ScoreOptions:
    """Score finished cases with the verifier. The exit status is 1 if any could not be read."""

    path: tyro.conf.Positional[Path]
    """Result folder, folder of result folders, or JSON Lines file."""
    rules: RulesName = "strict"
    """Rule set. vwe reproduces the released scorer, and strict closes its loopholes."""
    strict: StrictRules = _DEFAULT_THRESHOLDS
    """Thresholds of the strict rules."""
    criteria: tuple[str, ...] = ()
    """Your own criteria that the cases use, each as FILE.py:CLASS."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one line of JSON for each case."""
    scope: bool = True
    """Give 0 to a case with edits that were not asked for."""
    theme: str | None = None
    """Score each world as this kind of place, such as harbour. A line of JSON may have a theme of
    its own."""
    data: FolderAssets = None
    assets: Path | None = None
    """Library from `vwjax assets import`, in place of --data. The assets of generated cases are
    added to it."""
    item_infos: Path | None = None
    """VWE-Bench's item_infos.json, as a source of the categories that strict exempts."""


def main(arguments: list[str]) -> int:
    options = tyro.cli(ScoreOptions, args=arguments, prog="vwjax score")
    library = chosen_library(options.data, options.assets)
    if options.item_infos:
        known = (library or builtin_library()).assets
        library = Library([*known, *read_item_infos(options.item_infos)])
    if options.rules == "vwe" and options.strict.changes():
        raise InputError("--strict.* needs --rules strict")
    rules: Rules = options.strict if options.rules == "strict" else VweRules()
    rules = replace(rules, check_scope=options.scope and rules.check_scope)
    load_criteria(options.criteria, "--criteria")

    records = []
    for record in score_results(read_results(options.path, library, options.theme), rules):
        records.append(record)
        print(json_module.dumps(record) if options.json else _line(record))
    if not records:
        raise InputError(
            f"{options.path}: holds no case; a result folder has query.json and final_map.json"
        )
    errors = [record["error"] for record in records if "error" in record]
    if options.json:
        print(*errors, sep="\n", end="\n" * bool(errors), file=sys.stderr)
    else:
        changes = changes_in_words(options.strict.changes())
        print(f"\n{_totals(records, options.rules)}\n{changes}".rstrip())
    return 1 if errors else 0


def _line(record: JsonObject) -> str:
    parts = [str(record["id"])]
    if "error" in record:
        parts.append(f"error: {record['error']}")
    elif record["route"] == HARD:
        parts.append(f"reward {record['total_reward']:g}")
        parts += [f"{check} ({in_words(objects)})" for check, objects in record["blame"].items()]
        parts += ["way shut"] * (not record["aspects"]["way_open"])
        return printable("  ".join(parts))
    elif "blame" in record:
        parts.append(f"reward {record['total_reward']:.4g}")
        for check, score in record["aspects"].items():
            objects = record["blame"].get(check)
            named = f" ({in_words(objects)})" if objects else ""
            parts += [f"{check} {score:.2f}{named}"] * (score < 1)
        return printable("  ".join(parts))
    elif "total_reward" in record:
        passed = record["criteria_pass"]
        parts += [f"reward {record['total_reward']:.4g}", f"criteria {sum(passed)}/{len(passed)}"]
    else:
        parts += [
            f"{k} {'pass' if record[f'{k}_pass'] else 'FAIL'}" for k in ("collision", "height")
        ]
    for fault, objects in record.get("faults", {}).items():
        said = list(dict.fromkeys(each.get("text", each["name"]) for each in objects))
        more = f" and {len(said) - _FAULTS_SHOWN} more" * (len(said) > _FAULTS_SHOWN)
        parts.append(f"{fault.replace('_', ' ')}: {', '.join(said[:_FAULTS_SHOWN])}{more}")
    return printable("  ".join(parts))


def _totals(records: list[JsonObject], rules: str) -> str:
    lines = [f"Cases: {len(records)}, under the {rules} rules"]
    if hard := [record["total_reward"] for record in records if record.get("route") == HARD]:
        lines.append(f"Hard: {len(hard)}, Pass@1 {mean(hard):.1%}")
    if places := [r["total_reward"] for r in records if "blame" in r and r["route"] != HARD]:
        lines.append(f"Places: {len(places)}, mean reward {mean(places):.3f}")
    others = [record for record in records if "blame" not in record]
    if rewards := [record["total_reward"] for record in others if "total_reward" in record]:
        perfect = mean(reward == 1 for reward in rewards)
        lines.append(f"Verified: {len(rewards)}, Pass@1 {mean(rewards):.1%}, perfect {perfect:.1%}")
    if physical := [r for r in others if r.get("route") in ("refine", "generate")]:
        collision, height = (
            mean(r[f"{k}_pass"] for r in physical) for k in ("collision", "height")
        )
        lines.append(
            f"Open-ended: {len(physical)}, collision pass {collision:.1%}, height pass {height:.1%}"
        )
    if boxes := sum(record.get("judged_as_boxes", 0) for record in records):
        lines.append(
            f"Objects that have no mesh, and so were judged as boxes: {boxes}. --data names their "
            "library"
        )
    if unscored := sum("error" in r and "total_reward" not in r for r in records):
        lines.append(f"Unreadable, and left out of these figures: {unscored}")
        if rewards:
            lines[-1] += (
                f". With them as 0, Pass@1 is {sum(rewards) / (len(rewards) + unscored):.1%}"
            )
    return "\n".join(lines)
