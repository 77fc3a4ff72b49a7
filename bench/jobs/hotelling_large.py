"""The Hotelling observer at 128 x 128, where np.cov crashes. It needs 12 GB."""

from jobs.hotelling import row


def rows():
    yield row(128, 15)
