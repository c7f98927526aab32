"""DANN on the twelve pairs of Amazon review domains, beside the same network without reversal.

    python docs/studies/amazon.py FOLDER

FOLDER holds the DANN paper's files, such as books_train.svmlight and books_test.svmlight. Each model sees the
source's labelled training reviews and the target's unlabelled ones, and is scored on the target's test reviews.
No target label chose a setting.
"""

import sys
from itertools import permutations
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_file

import causalvae as cv

DOMAINS = ("books", "dvd", "electronics", "kitchen")


def main(folder: Path) -> None:
    reviews = {
        (domain, part): load_svmlight_file(folder / f"{domain}_{part}.svmlight", n_features=5000, zero_based=True)
        for domain in DOMAINS
        for part in ("train", "test")
    }
    print("source, target, DANN, without reversal")
    scores = []
    for source, target in permutations(DOMAINS, 2):
        scores.append(
            [
                model.fit(*reviews[source, "train"], reviews[target, "train"][0]).score(*reviews[target, "test"])
                for model in (cv.DannClassifier(), cv.DannClassifier(reversal=0))
            ]
        )
        print(source, target, *np.round(scores[-1], 3), sep=", ", flush=True)
    print("mean", "", *np.mean(scores, axis=0).round(3), sep=", ")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
