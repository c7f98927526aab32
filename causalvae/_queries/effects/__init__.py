"""Effects. `answer.py` takes a question through these steps, in this order:

query.py       what is asked: the `Estimand`, the options, and the user's rows (`rows.py`)
strategies.py  why the rows can show it: an `Identification`, which names its estimator
estimation.py  for an adjustment, one of `estimators/` on each imputation of the rows; `designs/` have their own
estimate.py    a value with each row's influence on it; an estimator hands these back as `Findings`
reporting.py   from those to the plain figures of an `Effect`, which `text.py` puts in words
"""
