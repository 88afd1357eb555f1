"""python train.py --config FILE|NAME [--workdir RUN] [--set key=value ...]"""

import sys

from rs_jax.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    main()
