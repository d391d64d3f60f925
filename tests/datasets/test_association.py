import numpy as np
import pytest
from scipy.special import chdtrc

from pyro_dg.datasets.association import chi_square_tail


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 57, 60, 20_001])
def test_the_chi_square_tail_is_scipys(freedom):
    values = freedom * np.array([0, 1e-9, 0.5, 1, 1.05, 3, 12, 1e4])
    ours = [chi_square_tail(freedom, value) for value in values]
    np.testing.assert_allclose(ours, chdtrc(freedom, values), rtol=1e-8, atol=1e-300)
