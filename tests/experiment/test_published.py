"""Today's code trains to the same held-out outputs as the code that measured the published scores."""

import json

import numpy as np
import pytest
from published import CASES, EXPECTED, arguments, outputs
from support import ser_command


@pytest.mark.parametrize("case", CASES)
def test_a_recipe_gives_what_it_gave_when_its_scores_were_measured(case, tmp_path):
    ser_command(*arguments(case, tmp_path)).succeeded()
    expected = np.array(json.loads(EXPECTED.read_text())[case])
    np.testing.assert_allclose(outputs(tmp_path), expected, atol=0.02 * expected.std())
