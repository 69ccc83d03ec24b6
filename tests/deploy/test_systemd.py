import re
import sys
from pathlib import Path

import pytest

from tests.deploy.kit import DEPLOY, Refused, monitor, rewrite, run

UNIT = DEPLOY / "systemd/classifier-monitor.service"


def analyze(directory, text, *arguments):
    """The unit as it would be with the program installed where this one is."""
    unit = directory / UNIT.name
    unit.write_text(rewrite(text, {"/opt/classifier-monitor/bin": Path(sys.executable).parent}))
    return run("systemd-analyze", *arguments, unit)


def test_systemd_accepts_the_unit_and_not_a_mistyped_one(tmp_path):
    verify = ("verify", "--recursive-errors=no")  # which also makes a warning a failure
    analyze(tmp_path, UNIT.read_text(), *verify)
    with pytest.raises(Refused, match="RestartSecs"):
        analyze(tmp_path, UNIT.read_text().replace("RestartSec", "RestartSecs"), *verify)


def test_the_units_exposure_is_low_and_not_so_as_root(tmp_path):
    security = ("security", "--offline=true", "--threshold=17")
    analyze(tmp_path, UNIT.read_text(), *security)
    with pytest.raises(Refused, match="Overall exposure"):
        analyze(tmp_path, UNIT.read_text().replace("DynamicUser=yes", ""), *security)


def test_the_monitor_takes_the_units_arguments_and_a_bad_config_is_not_restarted(tmp_path):
    text = rewrite(UNIT.read_text(), {"/etc/classifier-monitor": tmp_path})
    (tmp_path / "config.yaml").write_text("kafak: {}")
    outcome = monitor(*re.search("^ExecStart=(.*)", text, re.MULTILINE)[1].split()[1:])
    assert "kafak is not a key" in outcome.stderr
    assert f"\nRestartPreventExitStatus={outcome.returncode}\n" in text
