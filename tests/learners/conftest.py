import pytest
from sklearn.datasets import load_iris, make_blobs
from sklearn.preprocessing import scale


@pytest.fixture(scope="session")
def flowers():
    """Iris, standardised, with text labels."""
    iris = load_iris()
    return scale(iris.data), iris.target_names[iris.target]


@pytest.fixture(scope="session")
def overlapping():
    """Five classes that no linear rule separates."""
    return make_blobs(150, 4, centers=5, cluster_std=1.2, center_box=(-3, 3), random_state=0)


@pytest.fixture(scope="session")
def apart():
    """Four classes that every learner separates."""
    centres = [[4, 0, 0], [0, 4, 0], [0, 0, 4], [-3, -3, -3]]
    return make_blobs(80, centers=centres, cluster_std=0.7, random_state=0)
