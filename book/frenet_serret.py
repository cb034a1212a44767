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
# Drive along a road, then freeze the steering wheel. The car goes round in a circle: a huge one on
# a gentle stretch, a small one in a hairpin. The {term}`curvature` κ is one over its radius.
#
# That is our ruler for a model's {term}`path`, and we try it first on a shape that we know. Press
# Play. Then add noise to the car's positions, in two dimensions or in many.
#
# **Prerequisites:** dot products and NumPy. **Reading time:** 20 minutes.

# %% tags=["parameters"]
from typing import Optional

model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"  # hub name or folder, for the one real path
device: Optional[str] = None  # such as cpu, cuda or mps; None takes a GPU if there is one
dtype: Optional[str] = None  # such as bfloat16, for a large model on a GPU; None is float32
n_points: int = 32  # points in a random path, like the tokens of a thought; 16 or more
dimension: int = 960  # dimensions of the large space, like a model's width; 100 or more
n_paths: int = 200  # random paths in each simulation; 20 or more
seed: int = 0  # fixes the random numbers

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from numpy.linalg import norm

import cotcurve as cc
from cotcurve.book import check, glue, setup, show, table
from cotcurve.widgets import Frames, Plot, Select, Slider

if n_points < 16 or dimension < 100 or n_paths < 20:
    raise cc.CotcurveError("Use at least n_points 16, dimension 100 and n_paths 20.")
setup()
lm = cc.load_model(model, device=device, dtype=dtype)

# %% tags=["hide-input"]
GREEN = "#009E73"
clock = np.arange(1, 26)
speeds = {"slow": 0.1 * (clock - 13), "fast": 0.2 * (clock - 13)}
speeds["stop and go"] = speeds["fast"] + 0.34 * np.sin((clock - 13) * np.pi / 6)
jitter = np.random.default_rng(seed).normal(size=(len(clock), dimension))


def draw_road(point, distances, noise, n_dimensions):
    path = noise * jitter[:, :n_dimensions]
    path[:, 0] += 0.5 * np.arcsinh(2 * distances)  # the road is shaped like a hanging chain
    path[:, 1] += np.hypot(0.5, distances)
    flat = path[:, :2]
    kappas = cc.curvature(path)
    t = point - 1
    radius = 1 / kappas[t]
    _, normals, _ = cc.frenet_frame(flat)
    road = Plot("The map", "x", "y", equal=True, ylim=(0.2, distances.max() + 0.6))
    road.line(*flat.T, color="muted", dots=True).dots(*flat[[t]].T, "the car", color="ink", size=6)
    road.circle(flat[t] + radius * normals[t], radius, f"radius {radius:.2f}", color=GREEN)
    bends = Plot(f"κ = {kappas[t]:.2f}", "point", "log scale", log_y=True).rule(x=point)
    bends.line(clock, kappas, "measured κ", color=GREEN)
    return [road, bends.dots(clock, 0.5 / (0.25 + distances**2), "true κ", color="ink", size=2)]


controls = [Slider("Point", clock[1:-1], start=10, play=True), Select("Speed", speeds)]
controls += [Slider("Noise", [0, 0.002, 0.01, 0.05]), Slider("Dimensions", [2, 30, dimension])]
Frames(draw_road, controls, question="Can you hide the bend from κ while it is plain on the map?")

# %% [markdown]
# Without noise, κ stays near the truth at each speed. **Curvature belongs to the road, not to the
# driver.** That is the test which {doc}`the original's formula <appetizer>` failed.
#
# ## Curvature from three points
#
# A model gives us no smooth road, only one point for each token. The velocity $v$ at a point is the
# average of the step in and the step out, and the acceleration $a$ is their difference.
#
# The part of $a$ along $v$ is the pedal. The part across it, $a_\perp$, is the steering wheel, and
# only that bends the path. Take a bend twice as fast and you are pushed sideways four times as
# hard, so we divide by the speed squared:
#
# $$
# \kappa = \frac{\lVert a_\perp \rVert}{\lVert v \rVert^2}.
# $$
#
# On a circle of radius 2 that ought to give 1/2, even in a car that is speeding up.


# %%
def across(vector, other):
    """What is left of a vector without its part along another."""
    return vector - (vector @ other) / (other @ other) * other


def velocity(path, t):
    return (path[t + 1] - path[t - 1]) / 2


def acceleration(path, t):
    return path[t + 1] - 2 * path[t] + path[t - 1]


def kappa(path, t):
    v = velocity(path, t)
    steering = across(acceleration(path, t), v)
    return norm(steering) / norm(v) ** 2


def circle(angles, radius):
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


points = circle([0.00, 0.10, 0.21], radius=2)
print(f"κ = {kappa(points, 1):.3f}")

# %% [markdown]
# ## A frame that rides along
#
# A roller coaster can also twist out of its plane. So give the rider three axes at right angles,
# the {term}`Frenet-Serret frame`: the **tangent** $T$ points forward, the **normal** $N$ into the
# bend, and the **binormal** $B$ out of their plane.
#
# For each, take the next derivative and remove the directions that we already have. After velocity
# and acceleration comes the *jerk*, the change in acceleration.


# %%
def jerk(path, t):
    return (acceleration(path, t + 1) - acceleration(path, t - 1)) / 2


def frame(path, t):
    forward = velocity(path, t)
    inward = across(acceleration(path, t), forward)
    outward = across(across(jerk(path, t), forward), inward)
    return forward / norm(forward), inward / norm(inward), outward / norm(outward)


angles = np.arange(0, 3 * np.pi, 0.02)
spring = np.column_stack([circle(angles, radius=2), angles])  # it climbs 1 for each radian

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(4.6, 3.8), subplot_kw={"projection": "3d"})
ax.plot(*spring.T, color="#777777")
places = range(10, len(spring), 150)
frames = np.array([frame(spring, t) for t in places])
for k, name in enumerate(["tangent T", "normal N", "binormal B"]):
    ax.quiver(*spring[places].T, *frames[:, k].T, length=1.7, color=f"C{k}", label=name)
ax.set(xticks=[-2, 0, 2], yticks=[-2, 0, 2], zlim=(0, 11), aspect="equal")
ax.view_init(elev=18, azim=-50)
ax.legend(loc="center right", bbox_to_anchor=(0.2, 0.6))
show(fig, "A spring with tangent, normal and binormal arrows that turn with it as it climbs.")

# %% [markdown]
# Curvature is how fast $T$ swings towards $N$, and {term}`torsion`, τ, is how fast $N$ swings
# towards $B$. (`cc.torsion` gives its size, with no sign.) With a prime for change per unit of
# distance, the Frenet-Serret equations say that in three dimensions that is all there is:
#
# $$
# \begin{aligned}
# T' &= \kappa N \\
# N' &= -\kappa T + \tau B \\
# B' &= -\tau N
# \end{aligned}
# $$
#
# ## On a real path
#
# We used only dot products, so the same code works on a model's path along a text. The library
# measures all its points at once, and leaves `nan` at the ends. It also gives the
# {term}`turning angle` between successive steps: 0° is straight on, and 180° straight back.

# %%
text = "I was going to say yes. But the more I think about it, the less I like the idea."
(states,) = cc.text_states(lm, [text])
path = states[lm.default_layer].astype(float)

assert np.isclose(kappa(path, 8), cc.curvature(path)[8], atol=0)  # the library agrees
assert np.allclose(frame(path, 8), [axis[8] for axis in cc.frenet_frame(path)])
print("turning angles:", np.degrees(cc.turning_angle(path)).round())

# %% [markdown]
# This is no gentle road, and sharp turns are hard on κ. Here is our circle again, in ever larger
# steps. Beside κ is {term}`Menger curvature`, which fits a circle through the three points.

# %%
for degrees in [10, 90, 120, 170]:
    points = circle(np.radians([-degrees, 0, degrees]), radius=2)
    print(f"{degrees}°: κ {kappa(points, 1):.2f}, Menger {cc.menger_curvature(points)[1]:.2f}")

# %% [markdown]
# As the step out comes to cancel the step in, $v$ shrinks to nothing, and we divide by its square.
# **κ explodes when a path goes somewhere and comes back.** Others use the angle
# {cite:p}`hosseini2023straighten`, or Menger curvature {cite:p}`zhou2026geometry`.
#
# ## What nothing looks like
#
# How far does noise turn? In a *cloud* every point is drawn afresh, and in a *walk* every step.

# %%
rng = np.random.default_rng(seed)
clouds = rng.normal(size=(n_paths, n_points, dimension))
clouds /= np.sqrt(2 * dimension)  # so that a step is about 1 long
walks = clouds.cumsum(axis=1)

for name, paths in {"cloud": clouds, "walk": walks}.items():
    angles = np.degrees([cc.turning_angle(path)[1:-1] for path in paths])
    print(f"a {name} turns by {angles.mean():.0f}°, give or take {angles.std():.0f}°")
    glue(f"{name}_angle", cc.estimate(angles.mean(axis=1)))

# %% [markdown]
# In many dimensions, chance is almost perfectly regular. Two random directions are nearly at right
# angles, so a walk turns by 90°. The points of a cloud are all nearly the same distance apart, so
# any three make an equilateral triangle, and you turn by 120°. A model's path that turns by 110°
# has not swerved. It is a little straighter than a cloud.
#
# ## A jump is not a corner
#
# What would a change of mind look like on so jagged a path? If a model holds its answer in its
# state, then the state jumps, and *stays* jumped. Compare that with a *flicker*: out and straight
# back. Predict what each does to κ, then try it on a cloud.

# %%
middle = n_points // 2


def jumped(cloud, size, lasts):
    path = cloud.copy()
    if lasts:
        path[middle:, 0] += size
    else:
        path[middle, 0] += size
    return path


# %% tags=["hide-input"]
def draw_jump(size, lasts):
    path = jumped(clouds[0], size, lasts)
    places = np.arange(1, n_points + 1)
    jump = Plot("The jump", "point", "first coordinate", fixed=True).rule(x=middle + 1)
    bends = Plot("Curvature", "point", "κ", fixed=True).rule(x=middle + 1)
    return [jump.line(places, path[:, 0]), bends.line(places, cc.curvature(path), color=GREEN)]


controls = [Slider("Jump, in steps", np.arange(13) / 8, start=0.125, play=True)]
controls += [Select("Kind", {"lasting": True, "flicker": False})]
Frames(draw_jump, controls, question="Which kind of jump makes κ spike?")

# %% [markdown]
# The speed at a point is half the distance between its two neighbours. A jump that lasts lengthens
# that distance, so κ falls. A flicker leaves it as it was and adds acceleration, so κ rises.
#
# How often is κ at the jump higher than in a cloud with none? A blind ruler would get half.

# %%
others = rng.normal(size=clouds.shape) / np.sqrt(2 * dimension)
untouched = np.array([kappa(cloud, middle) for cloud in others])


def share_higher(size, lasts):
    kappas = [kappa(jumped(cloud, size, lasts), middle) for cloud in clouds]
    return np.mean(kappas > untouched)


sizes = {"1/16": 1 / 16, "1/4": 1 / 4, "1": 1}
lasting = {name: share_higher(size, lasts=True) for name, size in sizes.items()}
flicker = {name: share_higher(size, lasts=False) for name, size in sizes.items()}
table(pd.DataFrame({"lasting": lasting, "flicker": flicker}).rename_axis("jump, in steps"))
assert lasting["1"] < 0.5 < flicker["1"]

# %% [markdown]
# **On a jagged path, κ spikes at a flicker, and dips at a change that lasts.** So a fair test of κ
# must look both ways. A jump much smaller than a step is lost altogether, and in a model most of
# each step comes from the word changing, say from a comma to a noun.
#
# A lasting jump is a long stride, not a bend, and κ divides a long stride away. In
# {doc}`experiment` you can watch that happen on a real thought.
#
# ## Exercises
#
# :::{admonition} Exercise 1: dig out the corner
# :class: exercise
# Noise hides a corner, but longer steps might rise above it. Write `wide_angle(path, t, k)`: the
# angle in degrees at `path[t]`, using only every `k`-th point. What does a large `k` cost?
# :::


# %% tags=["attempt"]
def wide_angle(path, t, k):
    raise NotImplementedError


# %% tags=["solution"]
def wide_angle(path, t, k):
    step_in = path[t] - path[t - k]
    step_out = path[t + k] - path[t]
    cosine = step_in @ step_out / (norm(step_in) * norm(step_out))
    return np.degrees(np.arccos(cosine))


# %% tags=["check"]
def wide_angle_hints(wide_angle):
    ring = circle(np.radians(np.arange(0, 360, 10)), radius=3)  # it turns 10° at each point
    one = wide_angle(ring, 9, 1)
    three = wide_angle(ring, 9, 3)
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
check(lambda path, t, k: k * np.degrees(cc.turning_angle(path)[t]), wide_angle_hints)

# %% [markdown] tags=["solution"]
# The steps grow, and the noise does not. The price is `k` blind points at each end, and nearby
# corners blur into one. Measuring a thought by sentences is the same idea.

# %% [markdown]
# :::{admonition} Exercise 2: a bigger map
# :class: exercise
# States in a model's late layers tend to be much longer than those in its early ones. What does
# multiplying a path by 10 do to each measure? Which would you use to compare layers?
# :::

# %% [markdown] tags=["solution"]
# A curvature is one over a length, so it falls tenfold. Only the turning angle ignores size.

# %% [markdown]
# :::{admonition} Exercise 3: a long stride
# :class: exercise
# Take a step east, then a stride north. As the stride grows, the angle stays at 90°. Does κ stay?
# :::

# %% tags=["solution"]
for stride in [1, 2, 4, 8]:
    print(f"stride {stride}: κ = {kappa(np.array([[-1, 0], [0, 0], [0, stride]]), 1):.2f}")

# %% [markdown] tags=["solution"]
# No, it falls, in the end with the square of the stride. A bigger move gives a smaller κ.

# %% [markdown]
# ## Recap
#
# - Curvature is sideways acceleration over speed squared.
# - In many dimensions a cloud turns by 120° and a walk by 90°. Judge a reading against those.
# - A lasting change is a long stride, not a bend. On a jagged path, κ dips at a large one and
#   misses a small one. What it spikes at is a flicker.
#
# The original also {doc}`changes the axes <s_space>` before it measures. What does that do to κ?
