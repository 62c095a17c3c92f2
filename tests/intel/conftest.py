"""Lets these tests import the rig's modules, which find one another by their bare names."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tools/rig"))
