"""Walk a finite automaton over lines of bytes: ``state = table[state, byte]``, from state 0."""

from sparsekit_kernels.runtime import Array, kernel


@kernel
def sum_state_weights(
    codes: Array, table: Array, weights: Array, cuts: tuple[int, int, int]
) -> int:
    """Run the automaton over the bytes, and return the sum of the weights of the states visited.

    Each look-up depends on the one before, so four parts of the text are walked side by side to
    hide the latency. ``cuts`` are the starts of the last three, each at the start of a line.
    """
    second, third, fourth = cuts
    shortest = min(min(second, third - second), min(fourth - third, len(codes) - fourth))
    a = b = c = d = total = 0
    for at in range(shortest):
        a = table[256 * a + codes[at]]
        b = table[256 * b + codes[second + at]]
        c = table[256 * c + codes[third + at]]
        d = table[256 * d + codes[fourth + at]]
        total += weights[a] + weights[b] + weights[c] + weights[d]
    bounds = 0, second, third, fourth, len(codes)
    for run, state in enumerate((a, b, c, d)):
        for at in range(bounds[run] + shortest, bounds[run + 1]):
            state = table[256 * state + codes[at]]
            total += weights[state]
    return total


@kernel
def replace_marked_bytes(
    codes: Array, table: Array, replacements: Array, first: int, states: Array, out: Array
) -> None:
    """Run the automaton, record each byte's state, and copy the bytes to ``out``.

    A byte that leads to a state numbered ``first`` or higher becomes that state's replacement.
    """
    state = 0
    for at in range(len(codes)):
        state = table[256 * state + codes[at]]
        states[at] = state
        out[at] = replacements[state] if state >= first else codes[at]
