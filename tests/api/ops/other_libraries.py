"""Calls scipy, scikit-learn and xarray on device arrays, and holds them to their answers on numpy's."""

import numpy as np
import sklearn
import xarray
from scipy import cluster, fft, integrate, special, stats
from sklearn import decomposition, linear_model, metrics, naive_bayes, preprocessing

import lanewise as lw


def table(x):
    return xarray.DataArray(x, dims=("time", "place"), coords={"place": [10, 20, 30, 40]})


CALLS = [
    lambda x, y: stats.zscore(x),
    lambda x, y: stats.pearsonr(x[:, 0], x[:, 1]).statistic,
    lambda x, y: stats.ttest_ind(x[:, 0], x[:, 1]).pvalue,
    lambda x, y: special.logsumexp(x, axis=1),
    lambda x, y: integrate.cumulative_trapezoid(x, axis=0),
    lambda x, y: fft.irfft(fft.rfft(x) ** 2),
    lambda x, y: cluster.vq.whiten(x),
    lambda x, y: preprocessing.StandardScaler().fit_transform(x),
    lambda x, y: decomposition.PCA(2, svd_solver="full").fit_transform(x),
    lambda x, y: linear_model.Ridge(solver="svd").fit(x, y * 2.0).predict(x),
    lambda x, y: naive_bayes.GaussianNB().fit(x, y).predict_proba(x),
    lambda x, y: metrics.pairwise.rbf_kernel(x),
    lambda x, y: (table(x) - table(x).mean("time")).sel(place=20).data,
    lambda x, y: table(x).where(table(x) > 0).std("time").data,
    lambda x, y: xarray.concat([table(x), np.exp(table(x))], "time").isel(time=[1, 30]).data,
    lambda x, y: table(x).rolling(time=3).mean().data,
    lambda x, y: table(x).weighted(xarray.DataArray(y, dims="time")).mean("time").data,
]

sklearn.set_config(array_api_dispatch=True)
rng = np.random.default_rng(0)
data = rng.normal(size=(20, 4)), rng.integers(0, 2, 20)
device, sizes = lw.device(), []
download = type(device).download


def noted_download(self, memory, into, *rest):
    sizes.append(len(into))
    download(self, memory, into, *rest)


type(device).download = noted_download
for call in CALLS:
    sizes.clear()
    before = device.stats().dispatches
    found, where = call(*map(lw.to_device, data)), f"line {call.__code__.co_firstlineno}"
    assert isinstance(found, lw.Array) and device.stats().dispatches > before, where
    assert max(sizes, default=0) <= 8, f"{where} downloaded more than a number"
    np.testing.assert_allclose(found.numpy(), call(*data), 1e-9, 1e-12, err_msg=where)
