"""Derive the polynomials and split constants of the transcendental kernels.

    python tools/derive_coefficients.py > kernels/sparsekit_kernels/cpu/elementwise/coefficients.py

A *core* approximates a function on its reduced range. It keeps the leading term of its Taylor
series exact and leaves the rest to a polynomial.

Remez's exchange algorithm finds the polynomial that minimises the core's largest relative error on
that range. It gets the fewest terms that keep this error under half a unit in the last place.
"""

from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import mpmath as mp

Real: TypeAlias = Any  # mpmath's

mp.mp.prec = 200
GRID_POINTS = 600
EXCHANGES = 6
MARGIN = 1.002  # a rounded quotient may leave an argument just outside its range


class Core(NamedTuple):
    """``function(x) = head(x) + factor(x) * P(variable(x))`` for ``low <= x <= high``."""

    function: Callable[[Real], Real]
    head: Callable[[Real], Real]
    factor: Callable[[Real], Real]
    variable: Callable[[Real], Real]
    low: Real
    high: Real


def odd(function: Callable[[Real], Real], slope: int, high: Real) -> Core:
    """Return the core of an odd function: ``slope * x + x**3 * P(x**2)``."""
    return Core(function, lambda x: slope * x, lambda x: x**3, lambda x: x**2, 0, high)


CORES = {
    "expm1": Core(mp.expm1, lambda x: x, lambda x: x**2, lambda x: x, -mp.ln2 / 2, mp.ln2 / 2),
    "log": odd(lambda x: 2 * mp.atanh(x), 2, (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)),
    "sin": odd(mp.sin, 1, mp.pi / 4),
    "cos": Core(mp.cos, lambda x: 1, lambda x: x**2, lambda x: x**2, 0, mp.pi / 4),
    "atan": odd(mp.atan, 1, mp.tan(mp.pi / 8)),
}


def minimax(core: Core, terms: int) -> tuple[list[Real], Real]:
    """Return the minimax coefficients, from the constant term up, and their relative error."""
    angles = [mp.pi * (point + 0.5) / GRID_POINTS for point in range(GRID_POINTS)]
    grid = [MARGIN * (core.low + (core.high - core.low) * mp.sin(a / 2) ** 2) for a in angles]
    nodes = [core.variable(x) for x in grid]
    goals = [(core.function(x) - core.head(x)) / core.factor(x) for x in grid]
    weights = [abs(core.factor(x) / core.function(x)) for x in grid]

    peaks = [GRID_POINTS * (peak + 1) // (terms + 2) for peak in range(terms + 1)]
    for _ in range(EXCHANGES):
        # Make the error equal in size and alternating in sign at the peaks, then find them anew.
        system = [
            [nodes[at] ** power for power in range(terms)] + [(-1) ** turn / weights[at]]
            for turn, at in enumerate(peaks)
        ]
        *coefficients, _ = mp.lu_solve(system, [goals[at] for at in peaks])
        errors = [
            weight * (sum(c * node**power for power, c in enumerate(coefficients)) - goal)
            for node, goal, weight in zip(nodes, goals, weights, strict=True)
        ]
        lobes = groupby(enumerate(errors), key=lambda point: point[1] > 0)
        peaks = [max(lobe, key=lambda point: abs(point[1]))[0] for _, lobe in lobes]
    return coefficients, max(map(abs, errors))


def shortest(core: Core, bits: int) -> tuple[list[Real], Real]:
    """Return the `minimax` fit with the fewest terms that is accurate to ``bits`` bits."""
    terms = 2
    while (fit := minimax(core, terms))[1] > mp.ldexp(0.5, -bits):
        terms += 1
    return fit


def rounded(value: Real, bits: int, rounding: str = "n") -> Real:
    return mp.mpf(value, prec=bits, rounding=rounding)


def print_entry(name: str, values: list[Real], bits: int, remark: str) -> None:
    """Print one item of the table, with its values rounded to ``bits`` bits."""
    print(f'    "{name}": (  # {remark}')
    for value in values:
        print(f"        {float(rounded(value, bits))!r},")
    print("    ),")


def print_table(name: str, bits: int) -> None:
    """Print the dict of all coefficients and constants for floats of ``bits`` bits."""
    print(f"\n{name}: dict[str, tuple[float, ...]] = {{")
    for label, core in CORES.items():
        coefficients, error = shortest(core, bits)
        print_entry(label, coefficients, bits, f"relative error {float(error):.1e}")
    # A part of half the bits has exact products with small whole numbers, fused or not.
    head = rounded(mp.ln2, bits // 2, "d")
    print_entry("ln2", [head, mp.ln2 - head], bits, "half the bits, then the rest")
    head, nearest = rounded(mp.pi / 2, bits // 2, "d"), rounded(mp.pi / 2, bits)
    parts = [head, nearest - head, mp.pi / 2 - nearest]
    print_entry("half_pi", parts, bits, "the halves of the nearest float, then the rest")
    print("}")


if __name__ == "__main__":
    print('"""Written by tools/derive_coefficients.py. Polynomials start at the constant term."""')
    print_table("SINGLE", 24)
    print_table("DOUBLE", 53)
