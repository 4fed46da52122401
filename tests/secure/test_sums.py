import functools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fedextend as fx
from fedextend.protocol.fixed_point import from_wide, to_fixed, to_wide
from fedextend.secure import paillier
from fedextend.secure.headroom import check_headroom
from fedextend.secure.keyring import deal_keyrings


@st.composite
def shares(draw, most_numbers):
    """One vector for each of 2 to 64 sites, out to the largest size that a share may have."""
    n_sites = draw(st.sampled_from([2, 3, 64]) | st.integers(2, 64))
    bound = (2**63 - 1) // n_sites
    number = st.sampled_from([-bound, bound, -1, 0]) | st.integers(-bound, bound)
    common = draw(st.lists(number, min_size=1, max_size=most_numbers))
    own = draw(st.lists(number, min_size=n_sites, max_size=n_sites))
    return np.array([[*common, last] for last in own], np.int64)


def exact_total(vectors):
    return [sum(column) for column in vectors.T.tolist()]


@functools.cache
def paillier_key():
    return paillier.generate_key()


@given(shares(40), st.binary(max_size=8))
def test_masks_cancel(vectors, request):
    keyrings = deal_keyrings([f"s{i}" for i in range(len(vectors))], None).values()
    masked = [own.masker.mask(v, request) for own, v in zip(keyrings, vectors, strict=True)]
    assert np.sum(masked, axis=0).tolist() == exact_total(vectors)
    assert not (masked == vectors).any()


def test_a_long_mask_never_repeats_itself():
    masker = deal_keyrings(["a", "b"], None)["a"].masker
    assert len(np.unique(masker.mask(np.zeros(200_000, np.int64), b""))) == 200_000


@settings(max_examples=12)
@given(shares(40))
@pytest.mark.slow
def test_packed_ciphertexts_add_up(vectors):
    packing = paillier.Packing(paillier_key().public_key.n)
    product = functools.reduce(packing.add, map(packing.encrypt, vectors))
    total = packing.decrypt(product, paillier_key())
    assert total[: vectors.shape[1]].tolist() == exact_total(vectors)
    assert (packing.key.n.bit_length(), packing.slots) == (2048, 31)


@given(st.integers(2, 64), st.sampled_from([1, -1]))
def test_a_share_that_could_overflow_is_an_error(n_sites, sign):
    largest = (2**63 - 1) // n_sites
    check_headroom(np.array([sign * largest]), n_sites)
    with pytest.raises(fx.LimitError, match="overflow"):
        check_headroom(np.array([0, sign * (largest + 1)]), n_sites)


@pytest.mark.parametrize("value", [2.0**31, -1e300, np.inf, np.nan])
def test_a_real_that_does_not_fit_is_an_error(value):
    with pytest.raises(fx.LimitError), np.errstate(over="ignore"):
        to_fixed([value])


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=64))
def test_wide_numbers_add_exactly(values):
    total = np.sum([to_wide(Fraction(value)) for value in values], axis=0)
    assert from_wide(total) == sum(map(Fraction, values))
