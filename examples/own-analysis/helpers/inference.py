from itertools import product
from statistics import fmean


def sign_flip_test(differences):
    """The exact two-sided test that a few paired differences are symmetric about zero."""
    observed = abs(sum(differences))
    sums = [abs(sum(flipped)) for flipped in product(*((d, -d) for d in differences))]
    p = sum(total >= observed for total in sums) / len(sums)
    return {"estimate": fmean(differences), "p": p, "pairs": len(differences)}
