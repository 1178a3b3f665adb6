import sys

from vwjax.cli.main import main

sys.exit(main())
