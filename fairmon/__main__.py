import sys

from fairmon.cli.main import main

sys.exit(main())
