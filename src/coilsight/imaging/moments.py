"""Moving image moments to another origin."""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


def shifted(moments: Values, rows: Values, cols: Values) -> list[Values]:
    """The moments, (regions, 3, 6 or 10) in the order of `SUMS`, once every pixel has moved by `rows`, `cols`."""
    m = moments.T
    r, c = m[1] + rows * m[0], m[2] + cols * m[0]
    result = [m[0], r, c]
    if len(m) > 3:
        rr, rc, cc = m[3] + rows * (m[1] + r), m[4] + rows * m[2] + cols * r, m[5] + cols * (m[2] + c)
        result += [rr, rc, cc]
    if len(m) > 6:
        result += [
            m[6] + rows * (3 * m[3] + rows * (2 * m[1] + r)),
            m[7] + rows * (2 * m[4] + rows * m[2]) + cols * rr,
            m[8] + cols * (2 * m[4] + cols * m[1]) + rows * cc,
            m[9] + cols * (3 * m[5] + cols * (2 * m[2] + c)),
        ]
    return result
