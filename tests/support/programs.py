import shutil

import pytest


def require(*programs):
    """Skip the test unless these programs are installed. `.ci/run` installs them all."""
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"not installed: {', '.join(missing)}")
