"""An effect is estimand → identification → estimator → `Estimate`. Start at `answer.py`."""
