import threading
from itertools import count, islice

import numpy as np
from threadpoolctl import threadpool_limits

from episodic import EpisodicRegressor
from episodic.demos import option_prices
from episodic.threads import map_in_threads


def test_results_keep_their_order_and_items_are_read_lazily():
    assert list(islice(map_in_threads(lambda x: 2 * x, count()), 50)) == list(range(0, 100, 2))


def test_the_blas_limit_also_limits_the_thread_count():
    with threadpool_limits(1):
        assert len(set(map_in_threads(lambda _: threading.get_ident(), range(100)))) == 1


def test_the_thread_count_changes_no_prediction():
    X = option_prices(20_000)
    y = X.pop("call_price")
    model = EpisodicRegressor(2).fit(X[:200], y[:200])
    with threadpool_limits(1):
        expected = model.predict_interval(X)
    with threadpool_limits(3):
        np.testing.assert_array_equal(model.predict_interval(X), expected)
