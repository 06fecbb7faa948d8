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

_MOST = (2 * math.ceil(REACH * WIDEST) + 3) ** 2
# A spot's window, laid out flat so that the sums over it vectorise.
PATCH = record(integers="size", **dict.fromkeys(("x", "y", "value", "grey", "profile"), ("f4", _MOST)))

single = np.float32


@inner
def _evaluate(spot: Record, patch: Record, peak: float) -> None:
    """Set the patch's profile to the spot's, and add `peak` times that to its values.

    The profile is (1 − q/32)¹⁶ with q = dᵀ S⁻¹ d, which is close to exp(−q/2) and needs no exponential.
    """
    scale = 1 / (32 * (spot.sxx * spot.syy - spot.sxy**2))
    a, b, c = single(spot.syy * scale), single(-2 * spot.sxy * scale), single(spot.sxx * scale)
    x, y, height = single(spot.x), single(spot.y), single(peak)
    xs, ys, values, profile = patch.x, patch.y, patch.value, patch.profile
    for k in range(patch.size):
        dx, dy = xs[k] - x, ys[k] - y
        # The floor keeps the powers clear of subnormal numbers, which are slow.
        g = max(single(1) - (dx * (a * dx + b * dy) + c * dy * dy), single(0.25))
        g *= g
        g *= g
        g *= g
        g *= g
        profile[k] = g
        values[k] += height * g


@inner
def _gather(spot: Record, patch: Record, residual: np.ndarray, grey: np.ndarray) -> None:
    k = np.uint64(0)
    for y in range(np.uint64(spot.top), np.uint64(spot.bottom)):
        for x in range(np.uint64(spot.left), np.uint64(spot.right)):
            patch.x[k], patch.y[k] = np.int32(x), np.int32(y)
            patch.value[k], patch.grey[k] = residual[y, x], grey[y, x]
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
def draw(spot: Record, patch: Record, residual: np.ndarray, grey: np.ndarray, wanted: bool) -> None:
    """Subtract the spot from the residual, or put its light back."""
    if wanted:
        spot.left, spot.right = _window(spot.x, spot.sxx, residual.shape[1])
        spot.top, spot.bottom = _window(spot.y, spot.syy, residual.shape[0])
    _gather(spot, patch, residual, grey)
    _evaluate(spot, patch, -spot.peak if wanted else spot.peak)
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
def _improve(spot: Record, patch: Record, scene: Record, level: float) -> tuple[float, float]:
    """One Gauss–Newton step. Returns the background level, and the step's length in spot widths.

    A symmetric spot's odd parameters (position, slope) are independent of its even ones (peak, level, shape),
    so each group is solved alone. Position and peak are drawn towards their predictions.
    """
    x, y, peak, base = single(spot.x), single(spot.y), single(spot.peak), single(level)
    slope_x, slope_y = single(spot.slope_x), single(spot.slope_y)
    clipped = single(scene.ceiling - 0.03 * min(scene.ceiling - level, spot.peak))
    zero = single(0)
    n = g1 = gg = r1 = rg = rrg = rx = ry = rgx = rgy = rgxx = rgxy = rgyy = ggxx = ggxy = ggyy = zero
    xs, ys, values, greys, profile = patch.x, patch.y, patch.value, patch.grey, patch.profile
    for k in range(patch.size):
        dx, dy = xs[k] - x, ys[k] - y
        r = values[k] - (base + slope_x * dx + slope_y * dy + peak * profile[k])
        # A saturated pixel says only that the light was at least this bright.
        used = single(0) if (greys[k] == IGNORED) | ((greys[k] >= clipped) & (r < zero)) else single(1)
        r, g = r * used, profile[k] * used
        gx, gy = g * dx, g * dy
        n, g1, gg, r1, rg, rrg = n + used, g1 + g, gg + g * g, r1 + r, rg + r * g, rrg + r * r * g
        rx, ry, rgx, rgy = rx + r * dx, ry + r * dy, rgx + r * gx, rgy + r * gy
        rgxx, rgxy, rgyy = rgxx + r * gx * dx, rgxy + r * gx * dy, rgyy + r * gy * dy
        ggxx, ggxy, ggyy = ggxx + gx * gx, ggxy + gx * gy, ggyy + gy * gy
    if n < 12 or gg < 1e-4 or gg * n < 1.05 * g1 * g1:
        spot.light = spot.information = 0.0
        return level, 0.0

    noise, contrast = spot.noise * scene.noise.fit, gg - g1 * g1 / n
    gain = (rg - r1 * g1 / n) / contrast
    lift = (r1 - gain * g1) / n
    spot.light = spot.peak + gain
    pull = noise * (1 + 8 * spot.crowding) / (scene.twinkle * spot.usual_peak**2) if spot.hits > 1 else 0.0
    new_peak = max(
        (contrast * spot.light + pull * spot.usual_peak) / (contrast + pull), 0.05 * spot.usual_peak
    )

    # ∂model/∂position = peak · g · S⁻¹ d
    determinant = spot.sxx * spot.syy - spot.sxy**2
    height = max(new_peak, 0.7 * spot.peak) / determinant
    a, b, c = height * spot.syy, -height * spot.sxy, height * spot.sxx
    hxx = a * a * ggxx + 2 * a * b * ggxy + b * b * ggyy
    hxy = a * b * ggxx + (a * c + b * b) * ggxy + b * c * ggyy
    hyy = b * b * ggxx + 2 * b * c * ggxy + c * c * ggyy
    push_x, push_y = a * rgx + b * rgy, b * rgx + c * rgy
    spot.information = 2 * (hxx * hyy - hxy**2) / (hxx + hyy)
    explained = gain * rg + lift * r1 + (push_x**2 + push_y**2) / (hxx + hyy) * 2
    spot.misfit = max(rrg - 0.5 * explained, 0.2 * rrg) / g1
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
    move_x, move_y = (hyy * push_x - hxy * push_y) * inverse, (hxx * push_y - hxy * push_x) * inverse
    moved = math.sqrt(move_x**2 + move_y**2) / width(spot)
    spot.x += move_x / max(moved, 1.0)
    spot.y += move_y / max(moved, 1.0)

    if moved < 0.3:
        # Shape and slope change slowly, and are best learnt while the spot is alone.
        trust = max(1 / (1 + spot.hits), 0.25) / (1 + 30 * spot.crowding * min(spot.hits, 1))
        spot.slope_x += trust * 12 * rx / (n * (spot.right - spot.left) ** 2)
        spot.slope_y += trust * 12 * ry / (n * (spot.bottom - spot.top) ** 2)
        # δS = 4 Σ r g d dᵀ / (peak Σ g²), once the change of peak and level is taken out of r.
        spread = (ggxx + ggyy) / (gg * (spot.sxx + spot.syy) / 2)
        rate = 4 * trust / (max(spot.light, 0.5 * spot.usual_peak) * gg * max(spread, 1.0) ** 2)
        shared, before = lift * g1 * spread, spot.sxx + spot.syy
        _reshape(
            spot,
            rate * (rgxx - gain * ggxx - shared * spot.sxx),
            rate * (rgxy - gain * ggxy - shared * spot.sxy),
            rate * (rgyy - gain * ggyy - shared * spot.syy),
        )
        new_peak *= (before / (spot.sxx + spot.syy)) ** (0.5 * min(spread, 4.0))
    level += (r1 - (new_peak - spot.peak) * g1) / n
    spot.peak = new_peak
    return level, moved


@inner
def _refit(spot: Record, patch: Record, scene: Record) -> None:
    """Fit a spot to its patch, which holds the residual with the spot subtracted, and leave it so."""
    total = single(0)
    values = patch.value
    for k in range(patch.size):
        total += values[k]
    level = np.float64(total) / max(patch.size, 1)
    _evaluate(spot, patch, spot.peak)
    for _ in range(5):
        level, moved = _improve(spot, patch, scene, level)
        if moved < 0.2 or spot.crowding > CROWDED:
            break
        _evaluate(spot, patch, 0.0)
    _evaluate(spot, patch, -spot.peak)


@kernel
def fit(spots: np.ndarray, scene: Record, patch: Record, residual: np.ndarray, grey: np.ndarray) -> None:
    """Draw the spots that are due, and sweep over them until each has had its fits. Erase those with due < 0."""
    sweeps = 0
    for i in range(scene.count):
        spot = spots[i]
        sweeps = max(sweeps, spot.due)
        if spot.status == ALIVE and spot.due > 0 and not spot.drawn:
            draw(spot, patch, residual, grey, spot.due > 0)
    for _ in range(sweeps):
        for i in range(scene.count):
            spot = spots[i]
            if spot.status != ALIVE or spot.due <= 0:
                continue
            spot.due -= 1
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
