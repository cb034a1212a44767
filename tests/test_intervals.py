import numpy as np
import pytest
from scipy import stats

import cotcurve as cc
from cotcurve.traces import rounded


def test_the_interval_is_students_t_over_group_means():
    values = np.random.default_rng(0).normal(size=(12, 5))
    found = cc.estimate(values.ravel(), np.repeat(range(12), 5))
    expected = stats.ttest_1samp(values.mean(1), 0).confidence_interval()
    assert (found.low, found.high, found.n) == pytest.approx((*expected, 12))


def test_repeating_an_observation_adds_no_evidence():
    values = np.random.default_rng(1).normal(size=10)
    repeated = cc.estimate(np.repeat(values, 50), np.repeat(range(10), 50))
    assert repeated.low == pytest.approx(cc.estimate(values).low)


def test_strata_count_equally_and_follow_welch():
    rng = np.random.default_rng(2)
    many, few = rng.normal(1, 1, 40), rng.normal(-1, 3, 6)
    found = cc.estimate([*many, *few], strata=["a"] * 40 + ["b"] * 6)
    expected = stats.ttest_ind(many / 2, -few / 2, equal_var=False).confidence_interval()
    assert found.value == pytest.approx((many.mean() + few.mean()) / 2)
    assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_p_agrees_with_the_exact_sign_flip_test():
    values = np.random.default_rng(3).normal(1.0, 1, 10)
    exact = stats.permutation_test([values - 0.5], np.mean, permutation_type="samples").pvalue
    assert cc.estimate(values, null=0.5).p == pytest.approx(exact, abs=0.015)


@pytest.mark.parametrize(
    ("values", "verdict", "text"),
    [
        ([], "too few to tell", "no data"),
        ([np.nan, 2.0], "too few to tell", "2.00, n = 1"),
        ([5, 5.1, 5.2], "too few to tell", "5.10 [4.85, 5.35], n = 3"),
        ([1, 2] * 4, "positive", "1.50 [1.05, 1.95], n = 8"),
        ([-1, -2] * 4, "negative", "-1.50 [-1.95, -1.05], n = 8"),
        ([1, -1] * 4, "unclear", "0.00 [-0.89, 0.89], n = 8"),
    ],
)
def test_verdict_and_text(values, verdict, text):
    found = cc.estimate(values)
    assert (found.verdict, str(found)) == (verdict, text)


def test_bad_groups_are_refused():
    with pytest.raises(cc.CotcurveError, match="one length"):
        cc.estimate([1, 2], ["a"])
    with pytest.raises(cc.CotcurveError, match="two strata"):
        cc.estimate([1, 2], ["a", "a"], strata=[0, 1])


def test_an_interval_stays_within_its_bounds():
    assert str(cc.estimate([0.9, -0.5], bounds=(-1, 1))) == "0.20 [-1.00, 1.00], n = 2"
    assert str(cc.estimate([True, True, False])) == "0.67 [0.00, 1.00], n = 3"
    assert cc.estimate([0.5, 0.6, 0.7], bounds=(0, 1)) == cc.estimate([0.5, 0.6, 0.7])
    with pytest.raises(cc.CotcurveError, match=r"value 1\.5 lies outside the bounds \(0, 1\)"):
        cc.estimate([0.5, 1.5], bounds=(0, 1))


def test_a_bounded_interval_still_covers(monkeypatch):
    monkeypatch.setattr("cotcurve.traces.estimates._PERMUTATIONS", 9)
    samples = 2 * np.random.default_rng(0).beta(6, 2, (400, 3)) - 1  # correlations, of mean 0.5
    found = [cc.estimate(sample, bounds=(-1, 1)) for sample in samples]
    assert np.mean([effect.high == 1 for effect in found]) > 0.3
    assert 0.92 <= np.mean([effect.low <= 0.5 <= effect.high for effect in found]) <= 0.98


def test_tensors_are_values_groups_and_strata():
    import torch

    values, groups = [1.0, 2.0, 4.0, 8.0, 3.0, 5.0], [0, 0, 1, 2, 3, 3]
    tensor, ids = (
        torch.tensor(values, dtype=torch.bfloat16, requires_grad=True),
        torch.tensor(groups),
    )
    expected = cc.estimate(values, groups, strata=np.array(groups) // 2)
    assert cc.estimate(tensor, ids, strata=ids // 2) == expected
    assert cc.estimate([*tensor], [*ids], strata=[*ids // 2]) == expected


@pytest.mark.parametrize("value", [True, False])
def test_a_few_equal_answers_do_not_make_a_certainty(value):
    found, exact = cc.estimate([value] * 8), stats.binomtest(8 * value, 8).proportion_ci()
    assert (found.low, found.high) == pytest.approx(tuple(exact))


@pytest.mark.parametrize(
    ("value", "options", "text"),
    [
        (0.955, {}, "0.955"),
        (0.9496, {}, "0.9496"),
        (0.95, {}, "0.95"),
        (0.95 - 1e-12, {}, "0.95"),
        (0.931, {}, "0.93"),
        (-0.001, {}, "0.00"),
        (np.nan, {}, "nan"),
        (0.96, {"digits": 1}, "1.0"),
        (0.949, {"digits": 1}, "0.9"),
        (0.4004, {}, "0.4004"),
        (0.955, {"digits": 1, "percent": True}, "95.5%"),
        (0.9496, {"digits": 0, "percent": True}, "94.96%"),
    ],
)
def test_rounding_keeps_a_value_on_its_side_of_each_threshold(value, options, text):
    assert rounded(value, 0.4, 0.95, **options) == text
