# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Frenet-Serret: curvature κ
#
# We want to know whether a model's {term}`path` bends when it changes its mind. First we should try
# our ruler on shapes that we know, so this chapter runs no model: only roads, springs and random
# numbers. A ruler can report a sharp bend where there is nothing, and miss one in plain sight.
#
# **Prerequisites:** dot products and NumPy. **Reading time:** 25 minutes.

# %% tags=["parameters"]
n_points: int = 32  # points in a random path, like the tokens of a thought; 16 or more
dimension: int = 960  # dimensions of the large space, like a model's width; 100 or more
n_paths: int = 200  # random paths in each simulation; 20 or more
seed: int = 0  # fixes the random numbers

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from numpy.linalg import norm
from scipy.stats import binomtest

import cotcurve as cc
from cotcurve.book import check, glue, setup, show, table
from cotcurve.widgets import Frames, Plot, Select, Slider

if n_points < 16 or dimension < 100 or n_paths < 20:
    raise cc.CotcurveError("Use at least n_points 16, dimension 100 and n_paths 20.")
setup()
rng = np.random.default_rng(seed)
GREEN, PINK, AMBER, GREY = "#009E73", "#CC79A7", "#E69F00", "#777777"
glue("dimension", dimension)
glue("n_paths", n_paths)


def share(hits):
    """The share of hits, with its exact 95% interval."""
    low, high = binomtest(int(np.sum(hits)), len(hits)).proportion_ci()
    return f"{np.mean(hits):.0%} [{low:.0%}, {high:.0%}]"


# %% [markdown]
# ## The circle that fits
#
# Drive along a road, then freeze the steering wheel. The car goes round in a circle: a huge one on
# a gentle stretch, a small one in a hairpin. The {term}`curvature` κ is one over its radius.
#
# Press Play. Then jog the car's logged positions with noise. The map shows two dimensions; any
# others hold only noise, and κ is measured in them all.

# %% tags=["hide-input"]
clock = np.arange(1, 26)
speeds = {name: step * (clock - 13) for name, step in [("slow", 0.1), ("fast", 0.2)]}
speeds["stop and go"] = speeds["fast"] + 0.34 * np.sin((clock - 13) * np.pi / 6)
jitter = rng.normal(size=(len(clock), dimension))


def draw_road(point, s, noise, d):
    path = noise * jitter[:, :d]
    path[:, :2] += np.column_stack([0.5 * np.arcsinh(2 * s), np.hypot(0.5, s)])  # a hanging chain
    flat, kappas, t = path[:, :2], cc.curvature(path), point - 1
    inward = cc.frenet_frame(flat)[1][t] / kappas[t]
    return [
        Plot("The map", "x", "y", equal=True, ylim=(0.2, s.max() + 0.6))
        .line(*flat.T, color="muted", dots=True)
        .circle(flat[t] + inward, 1 / kappas[t], f"radius {1 / kappas[t]:.2f}", color=GREEN)
        .dots(*flat[[t]].T, "the car", color="ink", size=6),
        Plot(f"κ = {kappas[t]:.2f}", "point", "log scale", log_y=True)
        .line(clock, kappas, "measured κ", color=GREEN)
        .dots(clock, 0.5 / (0.25 + s**2), "true κ", color="ink", size=2)
        .rule(x=point),
    ]


controls = [Slider("Point", clock[1:-1], start=10, play=True)]
controls += [Select("Speed", speeds)]
controls += [Slider("Noise", [0, 0.002, 0.01, 0.05]), Slider("Dimensions", [2, 30, dimension])]
Frames(draw_road, controls, question="Can you hide the bend from κ while it is plain on the map?")

# %% [markdown]
# Without noise, κ stays near the truth at every speed. **Curvature belongs to the road, not to the
# driver**, and that will be our test of any formula. We come back to the noise below.
#
# ## Curvature from three points
#
# A model gives us no smooth road, only one point for each token. Take three points on a circle of
# radius 2, from a car that is speeding up. The answer ought to be κ = 1/2.
#
# The velocity $v$ is the average of the step in and the step out, and the acceleration $a$ is their
# difference. The part of $a$ along $v$ is the pedal. The part across it, $a_\perp$, is the steering
# wheel, and only that bends the path. Take a bend twice as fast and you are pushed sideways four
# times as hard, so we divide by the speed squared:
#
# $$
# \kappa = \frac{\lVert a_\perp \rVert}{\lVert v \rVert^2}.
# $$


# %%
def circle(angles, radius=1.0):
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


points = circle([0.00, 0.10, 0.21], radius=2)
step_in, step_out = np.diff(points, axis=0)
v, a = (step_in + step_out) / 2, step_out - step_in
steering = a - (a @ v) / (v @ v) * v  # take away the pedal

print("by hand:", round(norm(steering) / norm(v) ** 2, 3))
print("library:", cc.curvature(points).round(3))

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(5.2, 2.2))
ax.plot(*circle(np.linspace(-0.03, 0.24), 2).T[::-1], color="#BBBBBB", zorder=0)
ax.plot(*points.T[::-1], "o", color="black")
for name, part, color, offset in [
    ("pedal", a - steering, GREEN, (4, 0)),
    ("steering", steering, PINK, (-58, 0)),
    ("a", a, "black", (4, -6)),
]:
    tail, tip = points[1][::-1], (points[1] + 5 * part)[::-1]
    ax.annotate("", tip, tail, arrowprops={"arrowstyle": "-|>", "color": color, "lw": 2})
    ax.annotate(name, tip, offset, textcoords="offset points")
ax.set(title="Acceleration, drawn five times as long", ylim=(1.86, 2.02), aspect="equal")
ax.axis("off")
show(fig, "Three points on an arc. The acceleration splits into parts along and across it.")

# %% [markdown]
# The library gives one value a point, with `nan` at the ends, where a neighbour is missing.
#
# ### A tempting shortcut
#
# {term}`The original <the original>` {cite:p}`wassname_appetizer` uses
# $\lVert a \rVert / \lVert v \rVert^3$, which equals κ for a car that holds a speed of exactly 1.
# Does it pass our test?

# %% tags=["hide-input"]
ticks = np.arange(20)
drives = {"unit circle, slowly": circle(0.1 * ticks), "twice as fast": circle(0.2 * ticks)}
drives["straight, speeding up"] = np.outer((ticks / 20) ** 2, [1, 0])
readings = {name: [cc.curvature(p)[5], cc.original_kappa(p)[5]] for name, p in drives.items()}
table(pd.DataFrame(readings, index=["κ", "original"]).T)

# %% [markdown]
# The true values are 1, 1 and 0. The shortcut counts the pedal as steering, and divides by the
# speed once too often. A spike in it may mean only that the path slowed down.
#
# ## A frame that rides along
#
# A roller coaster can also twist out of its plane. To describe that, give the rider three axes at
# right angles, the {term}`Frenet-Serret frame`. The **tangent** $T$ points forward, along $v$. The
# **normal** $N$ points into the bend, along $a_\perp$. The **binormal** $B$ points out of their
# plane. Here they ride up a spring of radius $r = 2$ that climbs $c = 1$ for each radian.

# %% tags=["hide-input"]
angles = np.arange(0, 3 * np.pi, 0.02)
helix = np.column_stack([circle(angles, 2), angles])
fig, ax = plt.subplots(figsize=(4.6, 3.8), subplot_kw={"projection": "3d"})
ax.plot(*helix.T, color=GREY)
names = ["tangent T", "normal N", "binormal B"]
for name, axes, color in zip(names, cc.frenet_frame(helix), [GREEN, PINK, AMBER], strict=True):
    ax.quiver(*helix[10::150].T, *axes[10::150].T, length=1.7, color=color, label=name)
ax.set(xticks=[-2, 0, 2], yticks=[-2, 0, 2], zlim=(0, 11), aspect="equal")
ax.view_init(elev=18, azim=-50)
ax.legend(loc="center right", bbox_to_anchor=(0.2, 0.6))
show(fig, "A helix with tangent, normal and binormal arrows that turn with it as it climbs.")

# %% [markdown]
# Curvature is how fast $T$ swings towards $N$. {term}`Torsion <torsion>`, τ, is how fast $N$ swings
# towards $B$. With a prime for change per unit of distance, the Frenet-Serret equations say that in
# three dimensions these two numbers are all there is:
#
# $$
# \begin{aligned}
# T' &= \kappa N \\
# N' &= -\kappa T + \tau B \\
# B' &= -\tau N
# \end{aligned}
# $$
#
# The recipe for each axis is "take the next derivative, and remove what we have seen before". After
# velocity and acceleration comes the *jerk*, $j$. This needs only dot products, so it works in any
# space. Call what is left of the jerk $j_\perp$. Then
#
# $$
# \tau = \frac{\lVert j_\perp \rVert}{\lVert v \rVert \, \lVert a_\perp \rVert}.
# $$
#
# For our spring, calculus gives $\kappa = r / (r^2 + c^2) = 0.4$ and
# $\tau = c / (r^2 + c^2) = 0.2$. Let us tilt it at random into {glue:text}`dimension:d` dimensions,
# and measure it there.


# %%
def remove(vector, *seen):
    return vector - sum((vector @ x) / (x @ x) * x for x in seen)


h = helix[:5] @ np.linalg.qr(rng.normal(size=(dimension, 3))).Q.T
a_before, a, a_after = np.diff(h, n=2, axis=0)
v, j = (h[3] - h[1]) / 2, (a_after - a_before) / 2
bend = remove(a, v)  # along N
twist = remove(j, v, bend)  # along B

kappa, tau = norm(bend) / norm(v) ** 2, norm(twist) / (norm(v) * norm(bend))
assert np.allclose([kappa, tau], [cc.curvature(h)[2], cc.torsion(h)[2]])
print(f"κ = {kappa:.3f}, τ = {tau:.3f}")

# %% [markdown]
# ## When the steps are large
#
# So far our points were close together. A model's are not: each token can throw the state a long
# way. Two other measures are made for such paths.
#
# - The {term}`turning angle` is the angle between the step in and the step out: 0° for straight
#   on, 180° for straight back. {cite:t}`hosseini2023straighten` study sentences with it.
# - {term}`Menger curvature` is one over the radius of the circle through the three points.
#   {cite:t}`zhou2026geometry` apply it to steps of reasoning.
#
# Here is our circle of radius 2 again, with ever longer strides.

# %% tags=["hide-input"]
strides = [circle(np.radians([-turn, 0, turn]), 2) for turn in (10, 90, 120, 170)]
measures = {"κ": cc.curvature, "Menger": cc.menger_curvature}
rows = {"turning angle": [f"{np.degrees(cc.turning_angle(p)[1]):.0f}°" for p in strides]}
table(pd.DataFrame(rows | {name: [f(p)[1] for p in strides] for name, f in measures.items()}))

# %% [markdown]
# Menger curvature stays at 1/2. But as the step out comes to cancel the step in, $v$ shrinks to
# nothing, and we divide by its square. **κ explodes when a path goes somewhere and comes back.**
#
# ## What nothing looks like
#
# Noise of size $\sigma$ in each of $d$ coordinates moves a point by about $\sigma \sqrt{d}$. A
# gentle bend, like the road's, vanishes when that is a fraction of a step. Even a right angle
# vanishes when it is a few steps long.
#
# So let us measure noise on purpose. In a *cloud*, every point is drawn afresh. In a *random
# walk*, every step is.

# %%
clouds = rng.normal(size=(n_paths, n_points, dimension))
walks = clouds.cumsum(axis=1)

# %% tags=["hide-input"]
fig, panels = plt.subplots(2, figsize=(5.2, 3.8), sharex=True)
for ax, d, n_bins in zip(panels, [2, dimension], [18, 120], strict=True):
    for name, paths, color in [("cloud", clouds, GREEN), ("walk", walks, PINK)]:
        turns = np.degrees([cc.turning_angle(path[:, :d])[1:-1] for path in paths])
        ax.hist(turns.ravel(), n_bins, range=(0, 180), color=color, alpha=0.7, label=name)
        if d == dimension:
            glue(f"{name}_angle", cc.estimate(turns.mean(axis=1)))
    ax.set(title=f"{d} dimensions", ylabel="points", xticks=range(0, 181, 30))
ax.set_xlabel("turning angle (degrees)")
ax.legend(loc="upper left")
show(fig, "Angles spread widely in 2 dimensions. In many, walks gather at 90°, clouds at 120°.")

# %% [markdown]
# In many dimensions, chance is almost perfectly regular. The mean angle, with its 95% interval over
# n paths, is {glue:text}`walk_angle` for a walk and {glue:text}`cloud_angle` for a cloud.
#
# Two random directions in a large space are nearly at right angles, so a walk turns by 90°. The
# points of a cloud are all nearly the same distance apart, so any three make an equilateral
# triangle, and you turn by 120° at each corner. A model's path that turns by 110° has not swerved.
# It is a little straighter than a cloud.
#
# ### A late spike for free
#
# The original looks for a spike late in the thought. No point of a cloud is special. So in
# {glue:text}`n_paths:d` clouds, how often is the highest peak at the second point or the last but
# one? Brackets are 95% intervals.

# %% tags=["hide-input"]
ends = {"chance": f"{2 / (n_points - 2):.0%}"}
for name, measure in [("κ", cc.curvature), ("the original's κ", cc.original_kappa)]:
    ends[name] = share([np.nanargmax(measure(path)) in (1, n_points - 2) for path in clouds])
table(pd.Series(ends, name="peak next to an end").to_frame())

# %% [markdown]
# An end point has one neighbour, so the original takes its velocity from one step, not the average
# of two. In a cloud that doubles it, and the point next door sees acceleration. **Pure noise can
# give a late spike.** That is why our measures leave the ends as `nan`.
#
# ### Would we notice a real bend?
#
# A ruler should also speak when there is something. We plant a right-angled corner in each of
# {glue:text}`n_paths:d` straight paths, add a cloud, and count how often the highest peak lands
# within one point of the corner.

# %% tags=["hide-input"]
corners, steps = rng.integers(4, n_points - 4, n_paths), np.arange(n_points)


def corners_found(measure, noise):
    paths = noise * clouds / np.sqrt(dimension)
    paths[..., 0] += np.minimum(steps, corners[:, None])  # east,
    paths[..., 1] += np.maximum(steps - corners[:, None], 0)  # then north
    return share(abs([np.nanargmax(measure(path)) for path in paths] - corners) <= 1)


measures = {"κ": cc.curvature, "turning angle": cc.turning_angle}
found = {name: {s: corners_found(f, s) for s in (1, 2, 4)} for name, f in measures.items()}
table(pd.DataFrame(found).rename_axis("noise, in steps"))
glue("guessing", 3 / (n_points - 2))

# %% [markdown]
# Guessing would find {glue:text}`guessing:.0%`. The rulers work, but only while the noise is not
# much longer than a step. In a model, the "noise" is all that a state records about its own token,
# such as whether it is a comma or a noun.
#
# ## A step is not a corner
#
# But is a change of mind a corner at all? If a model holds its verdict in its state, then when the
# verdict changes the state jumps, and *stays* jumped, like a step on a staircase. Compare that with
# a *flicker*: out and straight back. Predict what each does to κ, then try it on a cloud whose
# steps have length 1. The *window* is a rival ruler: the distance between the mean of the four
# points before a place and the mean of the next four.

# %% tags=["hide-input"]
calm = np.random.default_rng(seed).normal(size=(25, dimension)) / np.sqrt(2 * dimension)


def jumped(size, lasts):
    path = calm.copy()
    path[12 : None if lasts else 13, 0] += size
    return path


def draw_jump(size, lasts):
    path = jumped(size, lasts)
    gaps = [norm(path[t : t + 4].mean(0) - path[t - 4 : t].mean(0)) for t in range(4, 22)]
    lines = [("κ", clock, cc.curvature(path), GREEN), ("The jump", clock, path[:, 0], "ink")]
    return [
        Plot(title, "point", "reading", xlim=(1, 25), fixed=True).line(x, y, color=color).rule(x=13)
        for title, x, y, color in [*lines, ("The window", clock[4:22], gaps, PINK)]
    ]


dip, level, spike = (cc.curvature(p)[12] for p in (jumped(1, True), calm, jumped(1, False)))
assert dip < level < spike
controls = [Slider("Jump", [k / 8 for k in range(13)], start=0.125, play=True)]
controls += [Select("Kind", {"lasting": True, "flicker": False})]
Frames(draw_jump, controls, question="Which kind of jump makes κ spike?")

# %% [markdown]
# Now for the reason. Call the step in $u$ and the step out $w$, so $v = (u + w)/2$ and $a = w - u$.
# Write $\lVert x \wedge y \rVert$ for the area of the parallelogram that two vectors span: base
# times height. Then $\lVert a_\perp \rVert = \lVert v \wedge a \rVert / \lVert v \rVert$. A vector
# spans no area with itself, which leaves $v \wedge a = u \wedge w$, and
#
# $$
# \kappa = \frac{8 \, \lVert u \wedge w \rVert}{\lVert u + w \rVert^3}.
# $$

# %%
u, w = rng.normal(size=(2, dimension))
area = np.sqrt((u @ u) * (w @ w) - (u @ w) ** 2)
kappa = 8 * area / norm(u + w) ** 3
assert np.isclose(kappa, cc.curvature([0 * u, u, u + w])[1])  # the library agrees

# %% [markdown]
# The bottom line, $u + w$, is the way from the point before to the point after. A jump that lasts
# lengthens it, and the cube beats the area. A flicker cancels in it, and only adds area.
#
# **On a jagged path, κ spikes at a flicker, and dips at a change that lasts.** So a fair test of κ
# must look in both directions.
#
# How large must the jump be? We add one to the middle of each cloud, and count how often κ there is
# higher than in another cloud that we left alone. A ruler that sees nothing gets half.

# %%
middle = n_points // 2
step_length = np.sqrt(2 * dimension)
untouched = [cc.curvature(cloud)[middle] for cloud in rng.normal(size=clouds.shape)]


def share_higher(size, moved):
    paths = clouds.copy()
    paths[:, moved, 0] += size * step_length
    kappas = np.array([cc.curvature(path)[middle] for path in paths])
    return share(kappas > untouched)


sizes = {"1/16": 1 / 16, "1/4": 1 / 4, "1": 1}
lasting = {name: share_higher(size, slice(middle, None)) for name, size in sizes.items()}
flicker = {name: share_higher(size, middle) for name, size in sizes.items()}
table(pd.DataFrame({"lasting": lasting, "flicker": flicker}).rename_axis("jump, in steps"))

# %% [markdown]
# The two shapes part only when the jump is a good fraction of a step. A much smaller one is lost
# among the steps, whatever its shape. All this is a property of the ruler. What a real change of
# mind does to κ is a question for {doc}`experiment`.
#
# ## Exercises
#
# :::{admonition} Exercise 1: dig out the corner
# :class: exercise
# Longer strides might rise above the noise. Write `wide_angle(path, t, k)`: the turning angle in
# degrees at `path[t]`, for a walker who visits only every `k`-th point. What does a large `k` cost?
# :::


# %% tags=["attempt"]
def wide_angle(path, t, k):
    raise NotImplementedError


# %% tags=["solution"]
def wide_angle(path, t, k):
    u, w = path[t] - path[t - k], path[t + k] - path[t]
    return np.degrees(np.arccos(u @ w / (norm(u) * norm(w))))


def scan(path, k):
    return [wide_angle(path, t, k) if k <= t < len(path) - k else np.nan for t in steps]


for k in (1, 2, 4):
    print(f"noise 4, k = {k}:", corners_found(lambda path, k=k: scan(path, k), noise=4))


# %% tags=["check"]
def wide_angle_hints(wide_angle):
    ring = circle(np.radians(np.arange(0, 360, 10)), radius=3)  # it turns 10° at each point
    one, three = wide_angle(ring, 9, 1), wide_angle(ring, 9, 3)
    if np.isclose(one, np.radians(10)):
        yield "That is in radians. The exercise asks for degrees."
    if np.isclose(one, 170):
        yield "That is the angle inside the corner. Straight on should be 0°, not 180°."
    if not np.isclose(one, 10):
        yield f"A ring of 36 points turns by 10° at each, not {one:.3g}°. Divide by both lengths."
    if not np.isclose(three, 30):
        yield f"With k = 3 that ring turns by 30°, not {three:.3g}°. Both steps span k points."
    corner = np.array([[-2.0, 0], [-1, 0], [0, 0], [0, 1], [0, 2]])
    if not np.isclose(wide_angle(corner, 2, 2), 90):
        yield "A right angle is 90° at any stride. Measure the two long steps themselves."


check(wide_angle, wide_angle_hints)

# %% tags=["mistake"]
check(lambda path, t, k: np.degrees(cc.turning_angle(path)[t]), wide_angle_hints)

# %% [markdown] tags=["solution"]
# A stride of $k$ makes the steps $k$ times as long and leaves the noise as it was. The price is
# $k$ blind points at each end, and two corners close together blur into one. Measuring a thought
# sentence by sentence is the same idea.

# %% [markdown]
# :::{admonition} Exercise 2: a bigger map
# :class: exercise
# States in a model's late layers tend to be much longer than those in its early ones. What does
# multiplying a path by 10 do to each of our four measures? Which would you use to compare layers?
# :::

# %% tags=["solution"]
for measure in [cc.curvature, cc.menger_curvature, cc.turning_angle, cc.original_kappa]:
    print(f"{measure.__name__}: × {measure(10 * walks[0])[5] / measure(walks[0])[5]:.2f}")

# %% [markdown] tags=["solution"]
# A curvature is one over a length, so it falls tenfold. Only the turning angle ignores size. With
# any of the others, a layer would look straighter just for having longer states.

# %% [markdown]
# :::{admonition} Exercise 3: between a cloud and a walk
# :class: exercise
# Give a path some memory: $h_t = \rho\, h_{t-1} + \text{noise}$. With $\rho = 0$ it is a cloud,
# and with $\rho = 1$ a walk. In many dimensions, can such memory bring the angle below 90°?
# :::

# %% tags=["solution"]
for rho in [0, 0.3, 0.6, 0.9, 1]:
    path = rng.normal(size=(300, dimension))
    for t in range(1, len(path)):
        path[t] += rho * path[t - 1]
    measured, theory = np.degrees([np.nanmean(cc.turning_angle(path)), np.arccos((rho - 1) / 2)])
    print(f"ρ = {rho:3}: {measured:.1f}°, in theory {theory:.1f}°")

# %% [markdown] tags=["solution"]
# No. The cosine of the angle is $(\rho - 1) / 2$, so it runs from 120° down to 90°. To get below
# that, a path must remember where it was *heading*, and not only where it was. So a fall from 120°
# to 110° can come from neighbouring states growing more alike, with no steering at all.

# %% [markdown]
# ## Recap
#
# - Curvature is sideways acceleration over speed squared. With torsion, it describes how the
#   Frenet-Serret frame turns along a path.
# - In many dimensions a cloud turns by 120° and a walk by 90°. Judge a reading against those.
# - Noise much longer than a step hides a real corner.
# - A lasting change is a step, not a corner. On a jagged path, κ dips at a large step, spikes at a
#   large flicker, and misses a small one of either kind.
#
# | measure | good for | but it |
# | --- | --- | --- |
# | κ | small steps | explodes when the path doubles back |
# | Menger curvature | large or uneven steps | shrinks as the path grows |
# | turning angle | paths of different sizes | sits near 120° for noise |
# | the original's κ | reproducing it | follows speed, and peaks next to the ends |
#
# The original also changes the axes before it measures. {doc}`The next chapter <s_space>` asks what
# that does to a bend.
