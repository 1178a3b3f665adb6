import json

from tests.gpu.check import run_all


def test_the_check_goes_on_past_a_failure_and_a_hang(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    programs = {
        "fails": "raise SystemExit('no card')",
        "hangs": "import time; print('{\"ms\": 1}'); time.sleep(600)",
        "works": "print('{\"ms\": 2}')",
    }
    for name, program in programs.items():
        (tmp_path / f"{name}.py").write_text(program)
    planned = {"fails": (50, ["fails"]), "hangs": (1, ["hangs"]), "works": (50, ["works"])}
    assert run_all(planned, tmp_path / "results.json", total_s=100)
    fails, hangs, works = json.loads((tmp_path / "results.json").read_text()).values()
    assert (fails["outcome"], fails["output"]) == ("failed", ["no card"])
    assert (hangs["outcome"], hangs["figures"]) == ("out of time", [{"ms": 1}])
    assert (works["outcome"], works["figures"]) == ("passed", [{"ms": 2}])
