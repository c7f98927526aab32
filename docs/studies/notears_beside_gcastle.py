"""Do our NOTEARS and gCastle's find the same edges, and how much processor time does each take?

    python docs/studies/notears_beside_gcastle.py FOLDER

FOLDER has a data.csv in it or below it, as `causalvae simulate` writes. Needs the `peers` extra.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from castle.algorithms import Notears

import causalvae as cv

if __name__ == "__main__":
    cv.learn(cv.simulate(nodes=3, units="raw").data, method="notears")  # imports are no part of a fit's time
    for path in sorted(Path(sys.argv[1]).rglob("data.csv")):
        data, peer = pd.read_csv(path), Notears()
        start = time.process_time()
        ours = cv.learn(data, method="notears")
        middle = time.process_time()
        peer.learn(data.to_numpy())
        end = time.process_time()
        theirs = pd.DataFrame(np.asarray(peer.causal_matrix), index=data.columns, columns=data.columns)
        differing = cv.evaluate(ours, theirs).shd_strict
        print(f"{path.parent}: {differing} edges differ; ours {middle - start:.1f} s, gCastle {end - middle:.1f} s")
