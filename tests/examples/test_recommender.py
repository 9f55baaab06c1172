import numpy as np

import sparsekit as sk
from examples import recommender


def test_half_steps_converge_to_the_weighted_least_squares_solution():
    rng = np.random.default_rng(0)
    used, items = (rng.random((5, 30)) < 0.3) * 1.0, rng.standard_normal((30, 3))
    users = recommender.improved(np.zeros((5, 3)), items, sk.from_dense(used, "csr"))
    for found, row in zip(users, used, strict=True):
        weighted = items.T * np.where(row, recommender.CONFIDENCE, 1)
        normal = weighted @ items + recommender.REGULARISATION * np.eye(3)
        np.testing.assert_allclose(found, np.linalg.solve(normal, weighted @ row), atol=1e-8)


def test_recommendations_are_unseen_and_beat_the_most_popular_items():
    used, held = recommender.split(recommender.generate(600, 400, 10, 20))
    recommended = recommender.recommend(used)
    assert not used.to_numpy()[np.arange(600)[:, None], recommended].any()
    popular = np.tile(np.argsort(-used.sum(0))[: recommender.SHOWN], (600, 1))
    assert recommender.recall(recommended, held) > 2 * recommender.recall(popular, held)
