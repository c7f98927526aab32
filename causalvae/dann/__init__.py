"""Domain-adversarial training (Ganin et al. 2016) and the theory behind it (Ben-David et al. 2006, 2010)."""

from causalvae._lazy import lazy_names

_HOME_OF = {
    "Bound": "causalvae.dann._theory",
    "Dann": "causalvae.dann._module",
    "DannClassifier": "causalvae.dann._classifier",
    "ben_david_bound": "causalvae.dann._theory",
    "h_divergence": "causalvae.dann._theory",
    "proxy_a_distance": "causalvae.dann._theory",
    "reversal_weight": "causalvae.dann._module",
    "reverse_gradient": "causalvae.dann._module",
}

__all__ = sorted(_HOME_OF)
__getattr__, __dir__ = lazy_names(__name__, _HOME_OF)
