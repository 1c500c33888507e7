"""The commands that fit, as a user types them."""

import subprocess
import sys

import pytest

import lfbayes as lfb
from lfbayes.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["lfbayes", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


def test_help_loads_no_heavy_library():
    script = "import sys, lfbayes.cli; print(*{'numpy', 'astropy', 'pymc'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
        == "\n"
    )


def test_simulate_fit_resume_and_report(run, tmp_path):
    assert run("simulate slaus2024 --set log_phi_star=-5 --seed 2")[0] == 0
    line = "fit lfbayes-mock/sample.toml -m pde,ple --prior sigma=1.4 --prior alpha_l=0,5 --workers 1"
    code, out, _ = run(line)
    assert (code, out.count("fitted"), out.count("best")) == (0, 2, 1)
    saved = lfb.load(tmp_path / "lfbayes-results" / "ple.nc")
    assert lfb.model_of(saved).priors["alpha_l"].bounds == (0, 5)
    assert f"{saved['evidence']['log_evidence']:.2f}" in out
    assert run(line)[1].count("reused") == 2
    assert run("simulate slaus2024 --like lfbayes-results/ple.nc -o again")[0] == 0
    assert len(lfb.Sample.from_card("again/sample.toml")) == pytest.approx(len(lfb.sample_of(saved)), rel=0.2)
    assert run("report lfbayes-results/pde.nc -o page")[0] == 0
    assert (tmp_path / "page" / "report.html").exists()


def test_calibrate(run, tmp_path):
    line = "calibrate slaus2024 -m static -p log_l_star=24 -p sigma=1 -p alpha=1.5 --mocks 8 --workers 1"
    code, out, _ = run(line)
    assert (code, "passed" in out) == (0, True)
    assert len(list((tmp_path / "lfbayes-calibration").iterdir())) == 2
    assert "already in use" in run(line)[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere.toml", "nowhere.toml"),
        ("fit slaus2024", "no catalogue"),
        ("fit slaus2024 -m lddee", "Did you mean 'ldde'"),
        ("fit slaus2024 -m pde -p alpha=wide", "Cannot read"),
        ("simulate slaus2024 -m pde", "No value is given"),
        ("report nothing.nc", "no result file"),
    ],
)
def test_bad_input_gets_a_message(run, line, message):
    code, _, err = run(line)
    assert code == 1
    assert message in err
