"""Gaussian spots fitted to the pixels.

The *residual* is the picture less every spot that is drawn. A spot is fitted to the residual plus itself, so
sweeping over neighbours in turn fits them together (Gauss–Seidel). Each has its own sloping background, which
is why neither a flickering glow nor a slow particle needs a background picture.
"""

import math

import numpy as np

from .state import ALIVE, Record, inner, kernel, record, width

NARROWEST, WIDEST = 0.55, 16.0
"""Limits on a spot's standard deviation, in pixels."""
LONGEST = 3.5
"""The limit on the ratio of its axes."""
REACH = 3.0
"""Half its window, in standard deviations."""
IGNORED = 0
"""The grey level that marks a masked or hot pixel."""
CROWDED = 0.02
SHAPE_RATE = 0.5

LANES = 16
_MOST = (2 * math.ceil(REACH * WIDEST) + 3) ** 2 + LANES
# Each name is the product that is summed over a window of n pixels: of the residual r, the profile g, the
# offset d = (x, y) from the spot's centre, and q = dᵀ S⁻¹ d.
SUMS = record("n g gg gq ggqq r rg rx ry rgx rgy rgxx rgxy rgyy ggxx ggxy ggyy")
# A spot's window, laid out flat so that the sums over it vectorise.
PATCH = record(
    integers="size", sums=SUMS, **dict.fromkeys(("x", "y", "value", "grey", "profile"), ("f4", _MOST))
)

single = np.float32


@inner
def _evaluate(spot: Record, patch: Record, before: float, after: float) -> None:
    """Give the patch's values back `before` times its old profile, and take `after` times the spot's.

    The profile is (1 − q/64)³² with q = dᵀ S⁻¹ d, which is close to exp(−q/2) and needs no exponential.
    """
    scale = 1 / (64 * (spot.sxx * spot.syy - spot.sxy**2))
    a, b, c = single(spot.syy * scale), single(-2 * spot.sxy * scale), single(spot.sxx * scale)
    x, y, old, new = single(spot.x), single(spot.y), single(before), single(after)
    xs, ys, values, profile = patch.x, patch.y, patch.value, patch.profile
    for k in range(patch.size):
        dx, dy = xs[k] - x, ys[k] - y
        # The floor keeps the powers clear of subnormal numbers, which are slow.
        g = max(single(1) - (dx * (a * dx + b * dy) + c * dy * dy), single(0.5))
        g *= g
        g *= g
        g *= g
        g *= g
        g *= g
        values[k] += old * profile[k] - new * g
        profile[k] = g


@inner
def _gather(spot: Record, patch: Record, residual: np.ndarray, grey: np.ndarray) -> None:
    k = np.uint64(0)
    for y in range(np.uint64(spot.top), np.uint64(spot.bottom)):
        for x in range(np.uint64(spot.left), np.uint64(spot.right)):
            patch.x[k], patch.y[k] = np.int32(x), np.int32(y)
            patch.value[k], patch.grey[k], patch.profile[k] = residual[y, x], grey[y, x], 0.0
            k += np.uint64(1)
    # Padding to whole vectors spares the loops their slow remainders.
    while k % np.uint64(LANES):
        patch.x[k] = patch.y[k] = patch.value[k] = patch.profile[k] = 0.0
        patch.grey[k] = IGNORED
        k += np.uint64(1)
    patch.size = k


@inner
def _scatter(spot: Record, patch: Record, residual: np.ndarray) -> None:
    k = np.uint64(0)
    for y in range(np.uint64(spot.top), np.uint64(spot.bottom)):
        for x in range(np.uint64(spot.left), np.uint64(spot.right)):
            residual[y, x] = patch.value[k]
            k += np.uint64(1)


@inner
def _window(centre: float, variance: float, length: int) -> tuple[int, int]:
    half = max(REACH * math.sqrt(variance), 3.0) + 0.5
    return min(max(math.ceil(centre - half), 0), length), max(min(math.floor(centre + half) + 1, length), 0)


@inner
def _frame(spot: Record, residual: np.ndarray) -> None:
    spot.left, spot.right = _window(spot.x, spot.sxx, residual.shape[1])
    spot.top, spot.bottom = _window(spot.y, spot.syy, residual.shape[0])


@inner
def draw(spot: Record, patch: Record, residual: np.ndarray, grey: np.ndarray, wanted: bool) -> None:
    """Subtract the spot from the residual, or put its light back."""
    if wanted:
        _frame(spot, residual)
    _gather(spot, patch, residual, grey)
    _evaluate(spot, patch, 0.0, spot.peak if wanted else -spot.peak)
    _scatter(spot, patch, residual)
    spot.drawn = wanted


@inner
def _reshape(spot: Record, dxx: float, dxy: float, dyy: float) -> None:
    """Add to the spot's covariance, keeping its axes within their limits."""
    damping = min(1.0, 0.6 * (spot.sxx + spot.syy) / (abs(dxx) + abs(dyy) + abs(dxy) + 1e-12))
    sxx, sxy, syy = spot.sxx + damping * dxx, spot.sxy + damping * dxy, spot.syy + damping * dyy
    mean, spread = 0.5 * (sxx + syy), math.sqrt(0.25 * (sxx - syy) ** 2 + sxy**2) + 1e-12
    major = min(max(mean + spread, NARROWEST**2), WIDEST**2)
    minor = min(max(mean - spread, NARROWEST**2, major / LONGEST**2), major)
    mean, stretch = 0.5 * (major + minor), 0.5 * (major - minor) / spread
    spot.sxx, spot.syy = mean + 0.5 * stretch * (sxx - syy), mean - 0.5 * stretch * (sxx - syy)
    spot.sxy = stretch * sxy


@inner
def _accumulate(spot: Record, patch: Record, level: float, clipped: float) -> None:
    """The sums over the window from which every step is computed. See SUMS for their names."""
    x, y, base = single(spot.x), single(spot.y), single(level)
    slope_x, slope_y, top = single(spot.slope_x), single(spot.slope_y), single(clipped)
    scale = 1 / (spot.sxx * spot.syy - spot.sxy**2)
    a, b, c = single(spot.syy * scale), single(-spot.sxy * scale), single(spot.sxx * scale)
    zero = n = g1 = gg = gq = ggqq = r1 = rg = rx = ry = rgx = rgy = single(0)
    rgxx = rgxy = rgyy = ggxx = ggxy = ggyy = zero
    xs, ys, values, greys, profile = patch.x, patch.y, patch.value, patch.grey, patch.profile
    for k in range(patch.size):
        dx, dy = xs[k] - x, ys[k] - y
        r = values[k] - (base + slope_x * dx + slope_y * dy)
        # A saturated pixel says only that the light was at least this bright.
        used = zero if (greys[k] == IGNORED) | ((greys[k] >= top) & (r < zero)) else single(1)
        r, g = r * used, profile[k] * used
        gx, gy = g * dx, g * dy
        swell = gx * (a * dx + b * dy) + gy * (b * dx + c * dy)
        n, g1, gg, gq, ggqq = n + used, g1 + g, gg + g * g, gq + swell, ggqq + swell * swell
        r1, rg = r1 + r, rg + r * g
        rx, ry, rgx, rgy = rx + r * dx, ry + r * dy, rgx + r * gx, rgy + r * gy
        rgxx, rgxy, rgyy = rgxx + r * gx * dx, rgxy + r * gx * dy, rgyy + r * gy * dy
        ggxx, ggxy, ggyy = ggxx + gx * gx, ggxy + gx * gy, ggyy + gy * gy
    sums = patch.sums
    sums.n, sums.g, sums.gg, sums.gq, sums.ggqq = n, g1, gg, gq, ggqq
    sums.r, sums.rg, sums.rx, sums.ry, sums.rgx, sums.rgy = r1, rg, rx, ry, rgx, rgy
    sums.rgxx, sums.rgxy, sums.rgyy, sums.ggxx, sums.ggxy, sums.ggyy = rgxx, rgxy, rgyy, ggxx, ggxy, ggyy


@inner
def _move(spot: Record, sums: Record, noise: float) -> float:
    """Step the position, drawn towards its prediction. Returns the step's length in spot widths.

    ∂model/∂position = peak · g · S⁻¹ d.
    """
    height = max(spot.light, 0.7 * spot.peak) / (spot.sxx * spot.syy - spot.sxy**2)
    a, b, c = height * spot.syy, -height * spot.sxy, height * spot.sxx
    hxx = a * a * sums.ggxx + 2 * a * b * sums.ggxy + b * b * sums.ggyy
    hxy = a * b * sums.ggxx + (a * c + b * b) * sums.ggxy + b * c * sums.ggyy
    hyy = b * b * sums.ggxx + 2 * b * c * sums.ggxy + c * c * sums.ggyy
    push_x, push_y = a * sums.rgx + b * sums.rgy, b * sums.rgx + c * sums.rgy
    spot.information = 2 * (hxx * hyy - hxy**2) / (hxx + hyy)
    if spot.hits:
        pxx = spot.xu**2 * spot.u.xx + spot.xe**2 * spot.e.xx
        pxy = spot.xu * spot.yu * spot.u.xx + spot.xe * spot.ye * spot.e.xx
        pyy = spot.yu**2 * spot.u.xx + spot.ye**2 * spot.e.xx
        weight = noise / (pxx * pyy - pxy**2)
        away_x, away_y = spot.x - spot.expected_x, spot.y - spot.expected_y
        hxx, hxy, hyy = hxx + weight * pyy, hxy - weight * pxy, hyy + weight * pxx
        push_x -= weight * (pyy * away_x - pxy * away_y)
        push_y -= weight * (pxx * away_y - pxy * away_x)
    inverse = 1 / (hxx * hyy - hxy**2 + 1e-30)
    dx, dy = (hyy * push_x - hxy * push_y) * inverse, (hxx * push_y - hxy * push_x) * inverse
    moved = math.sqrt(dx**2 + dy**2) / width(spot)
    spot.x += dx / max(moved, 1.0)
    spot.y += dy / max(moved, 1.0)
    return moved


@inner
def _improve(spot: Record, sums: Record, scene: Record) -> tuple[float, float]:
    """One Gauss–Newton step. Returns the change of the background level, and how far the spot moved.

    A symmetric spot's odd parameters (position, slope) are independent of its even ones (peak, level, shape),
    so each group is solved alone. With S → S (1 + s), ∂model/∂s = peak · g · q / 2.
    """
    noise, contrast = spot.noise * scene.noise.fit, sums.gg - sums.g**2 / sums.n
    excess = sums.rg - sums.r * sums.g / sums.n
    spot.light = spot.peak + excess / contrast
    x, y = spot.x, spot.y
    moved = _move(spot, sums, noise)

    # Shape and slope change slowly, and are best learnt while the spot is still and alone.
    # But long spots tumble and streaks turn, so where they are common shapes cannot wait.
    stubborn = 5 + 15 / (1 + (scene.elongation / 0.2) ** 2) if spot.hits else 0.0
    trust = max(1 / (1 + spot.hits), SHAPE_RATE) / (1 + stubborn * spot.crowding) * (moved < 0.4)
    spot.slope_x += (
        trust * 12 * (sums.rx - (spot.x - x) * spot.light * sums.g) / (sums.n * (spot.right - spot.left) ** 2)
    )
    spot.slope_y += (
        trust * 12 * (sums.ry - (spot.y - y) * spot.light * sums.g) / (sums.n * (spot.bottom - spot.top) ** 2)
    )
    determinant, height = spot.sxx * spot.syy - spot.sxy**2, max(spot.light, spot.peak)
    ggq = (spot.syy * sums.ggxx - 2 * spot.sxy * sums.ggxy + spot.sxx * sums.ggyy) / determinant
    rgq = (spot.syy * sums.rgxx - 2 * spot.sxy * sums.rgxy + spot.sxx * sums.rgyy) / determinant
    coupling = ggq - sums.g * sums.gq / sums.n
    stiffness = max(sums.ggqq - sums.gq**2 / sums.n - coupling**2 / contrast, 0.05 * sums.ggqq)
    swell = trust * (rgq - sums.r * sums.gq / sums.n - coupling * excess / contrast) / stiffness
    swell = min(max(swell, -0.15 * height), 0.4 * height)
    growth, stretch = 2 * swell / height, trust * 8 / (height * sums.ggqq)
    _reshape(
        spot,
        growth * spot.sxx + stretch * (sums.rgxx - 0.5 * rgq * spot.sxx),
        growth * spot.sxy + stretch * (sums.rgxy - 0.5 * rgq * spot.sxy),
        growth * spot.syy + stretch * (sums.rgyy - 0.5 * rgq * spot.syy),
    )

    pull = noise * (1 + 8 * spot.crowding) / (scene.twinkle * spot.usual_peak**2) if spot.hits > 1 else 0.0
    gain = (excess - coupling * swell + pull * (spot.usual_peak - spot.peak)) / (contrast + pull)
    gain = min(max(gain, -0.6 * spot.peak), spot.peak)
    spot.peak += gain
    return (sums.r - gain * sums.g - swell * sums.gq) / sums.n, moved


@inner
def _refit(spot: Record, patch: Record, scene: Record) -> None:
    """Fit a spot to its patch of the residual, and leave it subtracted there."""
    _evaluate(spot, patch, 0.0, 0.0 if spot.drawn else spot.peak)
    spot.drawn = 1
    clipped = single(scene.ceiling - min(0.03 * spot.peak, 0.02 * scene.ceiling))
    total = count = single(0)
    values, greys, sums = patch.value, patch.grey, patch.sums
    for k in range(patch.size):
        used = single((greys[k] < clipped) & (greys[k] != IGNORED))
        total, count = total + used * values[k], count + used
    level = np.float64(total / max(count, single(1)))
    for _ in range(5):
        _accumulate(spot, patch, level, np.float64(clipped))
        if sums.n < 12 or sums.gg < 1e-4 or sums.gg * sums.n < 1.05 * sums.g**2:
            spot.light = spot.information = 0.0
            break
        peak = spot.peak
        rise, moved = _improve(spot, sums, scene)
        _evaluate(spot, patch, peak, spot.peak)
        level += rise
        if moved < 0.2 or spot.crowding > CROWDED:
            break
    squares, weights, base, profile = single(0), single(1e-9), single(level), patch.profile
    for k in range(patch.size):
        weight = profile[k] * single((greys[k] < clipped) & (greys[k] != IGNORED))
        squares, weights = squares + weight * (values[k] - base) * (values[k] - base), weights + weight
    spot.misfit = squares / weights


@kernel
def fit(spots: np.ndarray, scenes: np.ndarray, residual: np.ndarray, grey: np.ndarray) -> None:
    """Draw the spots that are due, and sweep over them until each has had its fits."""
    scene = scenes[0]
    patch = np.empty(1, PATCH)[0]
    sweeps = 0
    for i in range(scene.count):
        spot = spots[i]
        sweeps = max(sweeps, spot.due)
        # A spot that has one fit to come has no neighbour that needs it drawn before then.
        if spot.status == ALIVE and spot.due > 0 and not spot.drawn and (spot.due > 1 or spot.crowding > 0):
            draw(spot, patch, residual, grey, spot.due > 0)
    for _ in range(sweeps):
        for i in range(scene.count):
            spot = spots[i]
            if spot.status != ALIVE or spot.due <= 0:
                continue
            spot.due -= 1
            if not spot.drawn:
                _frame(spot, residual)
            _gather(spot, patch, residual, grey)
            _refit(spot, patch, scene)
            _scatter(spot, patch, residual)
            left, right = _window(spot.x, spot.sxx, residual.shape[1])
            top, bottom = _window(spot.y, spot.syy, residual.shape[0])
            slip = max(
                abs(left - spot.left), abs(right - spot.right), abs(top - spot.top), abs(bottom - spot.bottom)
            )
            if slip > 1:
                draw(spot, patch, residual, grey, slip < 0)
                draw(spot, patch, residual, grey, slip > 0)
