"""The whole loop on real drift. Run: python -m benchmarks.bank_loop DATA_FOLDER

A model fitted on the bank's 2008 campaigns scores those of 2009 and 2010 (Moro, Cortez and Rita 2014).
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.simulation.bank import write_project

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        config = write_project(Path(sys.argv[1]), Path(folder))
        for command in (["run"], ["models", "show"]):
            subprocess.run([sys.executable, "-m", "fairmon", *command, "-c", config], check=False)
