// Python bindings. Each function takes an operator's arguments, then its outputs, then the thread count.
// davnet/ops has checked the shapes and allocated the outputs.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "boxes.h"
#include "frozen_pooling.h"
#include "grouping.h"
#include "neighbours.h"
#include "normalisation.h"
#include "pooling.h"
#include "sampling.h"
#include "sparse.h"

namespace nb = nanobind;

namespace davnet {

template <typename T, int Dims>
using Out = nb::ndarray<T, nb::ndim<Dims>, nb::c_contig, nb::device::cpu>;
template <typename T, int Dims>
using In = Out<const T, Dims>;
template <typename T, int Dims>
using MaybeIn = std::optional<In<T, Dims>>;

// Implicit conversion is off: it would write the results into a temporary copy.
template <typename... Arguments>
void bind(nb::module_& module, const char* name, void (*kernel)(Arguments...)) {
  module.def(name, kernel, nb::call_guard<nb::gil_scoped_release>(),
             (void(sizeof(Arguments)), nb::arg().noconvert())...);
}

template <typename T>
Links<T> links_of(const In<int64_t, 3>& indices, const MaybeIn<T, 3>& weights, size_t rows, size_t channels) {
  const int64_t* shape = indices.shape_ptr();
  return {indices.data(),   weights ? weights->data() : nullptr, shape[0], shape[1], shape[2], int64_t(rows),
          int64_t(channels)};
}

template <typename T>
NormReluMax<T> layer_of(const In<T, 3>& values, const In<T, 1>& mean, const In<T, 1>& gain, const In<T, 1>& bias) {
  const int64_t* shape = values.shape_ptr();
  return {values.data(), mean.data(), gain.data(), bias.data(), shape[0], shape[1], shape[2]};
}

template <typename T>
SparseConvolution<T> convolution_of(const In<T, 2>& features, const In<int32_t, 2>& table, int64_t out_channels) {
  const int64_t *rows = features.shape_ptr(), *links = table.shape_ptr();
  return {features.data(), table.data(), rows[0], links[1], links[0], rows[1], out_channels};
}

template <typename T>
void bind_kernels(nb::module_& module) {
  bind(
      module, "farthest_point_sample", +[](In<T, 3> points, int64_t k, Out<int64_t, 2> picks, int threads) {
        farthest_point_sample(points.data(), points.shape(0), points.shape(1), points.shape(2), k, picks.data(),
                              threads);
      });
  bind(
      module, "ball_query",
      +[](In<T, 3> points, In<T, 3> centres, double radius, int64_t k, Out<int64_t, 3> out, int threads) {
        ball_query(points.data(), centres.data(), points.shape(0), points.shape(1), centres.shape(1),
                   T(radius * radius), k, out.data(), threads);
      });
  bind(
      module, "knn",
      +[](In<T, 3> points, In<T, 3> queries, int64_t k, Out<T, 3> distances, Out<int64_t, 3> indices, int threads) {
        knn(points.data(), queries.data(), points.shape(0), points.shape(1), queries.shape(1), k, distances.data(),
            indices.data(), threads);
      });
  bind(
      module, "gather_rows",
      +[](In<T, 3> features, In<int64_t, 3> indices, MaybeIn<T, 3> weights, Out<T, 3> out, int threads) {
        gather_rows(links_of<T>(indices, weights, features.shape(1), features.shape(2)), features.data(), out.data(),
                    threads);
      });
  bind(
      module, "gather_max",
      +[](In<T, 3> features, In<int64_t, 3> indices, Out<T, 3> out, Out<int64_t, 3> winners, int threads) {
        gather_max(links_of<T>(indices, std::nullopt, features.shape(1), features.shape(2)), features.data(),
                   out.data(), winners.data(), threads);
      });
  bind(
      module, "scatter_rows",
      +[](In<T, 3> values, In<int64_t, 3> indices, MaybeIn<T, 3> weights, int64_t rows, Out<T, 3> out, int threads) {
        scatter_rows(links_of<T>(indices, weights, rows, values.shape(2)), values.data(), out.data(), threads);
      });
  bind(
      module, "moments", +[](In<T, 2> rows, Out<T, 1> mean, Out<T, 1> variance, int threads) {
        moments(rows.data(), rows.shape(0), rows.shape(1), mean.data(), variance.data(), threads);
      });
  bind(
      module, "norm_relu_max",
      +[](In<T, 3> values, In<T, 1> mean, In<T, 1> gain, In<T, 1> bias, In<T, 1>, Out<T, 2> out,
          Out<int32_t, 2> winners,
          int threads) { layer_of<T>(values, mean, gain, bias).forward(out.data(), winners.data(), threads); });
  bind(
      module, "norm_relu_max_backward",
      +[](In<T, 2> gradient, In<int32_t, 2> winners, In<T, 3> values, In<T, 1> mean, In<T, 1> gain, In<T, 1> bias,
          In<T, 1> precision, Out<T, 3> of_values, Out<T, 1> of_gain, Out<T, 1> of_bias, int threads) {
        layer_of<T>(values, mean, gain, bias)
            .backward(gradient.data(), winners.data(), precision.data(), of_values.data(), of_gain.data(),
                      of_bias.data(), threads);
      });
  bind(
      module, "points_in_boxes", +[](In<T, 3> points, In<T, 3> boxes, Out<bool, 3> inside, int threads) {
        points_in_boxes(points.data(), boxes.data(), points.shape(0), points.shape(1), boxes.shape(1), inside.data(),
                        threads);
      });
  bind(
      module, "pairwise_iou", +[](In<T, 3> a, In<T, 3> b, Out<T, 3> iou, int threads) {
        pairwise_iou(a.data(), b.data(), a.shape(0), a.shape(1), b.shape(1), iou.data(), threads);
      });
  bind(
      module, "suppress", +[](In<T, 2> boxes, In<int64_t, 1> groups, double threshold, Out<bool, 1> keep, int) {
        suppress(boxes.data(), groups.data(), boxes.shape(0), T(threshold), keep.data());
      });
  bind(
      module, "convolve_rows",
      +[](In<T, 2> features, In<T, 3> weights, In<int32_t, 2> table, Out<T, 2> out, int threads) {
        convolution_of<T>(features, table, out.shape(1)).forward(weights.data(), out.data(), threads);
      });
  bind(
      module, "correlate_rows",
      +[](In<T, 2> features, In<T, 2> gradient, In<int32_t, 2> table, Out<T, 3> out, int threads) {
        convolution_of<T>(features, table, out.shape(2)).weight_gradient(gradient.data(), out.data(), threads);
      });
}

template <typename Array>
auto data_of(const std::optional<Array>& array) {
  return array ? array->data() : nullptr;
}

template <typename T>
Values<T> values_of(const MaybeIn<T, 2>& stored, const MaybeIn<int64_t, 1>& indices, const MaybeIn<T, 2>& inputs,
                    const MaybeIn<T, 2>& weights) {
  if (!inputs) return {stored->data(), nullptr, nullptr, nullptr, stored->shape_ptr()[0], stored->shape_ptr()[1], 0};
  const int64_t rows = inputs->shape(0), *shape = weights->shape_ptr();
  if (indices) Links<T>{indices->data(), nullptr, 1, rows, 1, stored->shape_ptr()[0], 0}.check_range();
  return {data_of(stored), inputs->data(), weights->data(), data_of(indices), rows, shape[1], shape[0]};
}

template <typename T>
void bind_pooling_kernels(nb::module_& module) {
  using Matrix = In<T, 2>;
  using Maybe = MaybeIn<T, 2>;
  using Rows = MaybeIn<int64_t, 1>;
  bind(
      module, "first_moments", +[](Maybe stored, Rows rows, Maybe inputs, Maybe first, Out<T, 2> out, int threads) {
        first_moments(values_of<T>(stored, rows, inputs, first), out.data(), threads);
      });
  bind(
      module, "first_backward",
      +[](Maybe stored, Rows rows, Maybe inputs, Maybe first, Matrix terms, Out<T, 2> passed, int threads) {
        first_backward(values_of<T>(stored, rows, inputs, first), terms.data(), passed.data(), threads);
      });
  bind(
      module, "link_forward",
      +[](Maybe stored, Rows rows, Maybe inputs, Maybe first, Matrix norm, int64_t group, Matrix weights,
          In<T, 1> signs, Out<T, 2> out, std::optional<Out<int32_t, 2>> winners, std::optional<Out<T, 2>> moments,
          int threads) {
        Link<T>{values_of<T>(stored, rows, inputs, first), norm.data(), weights.shape_ptr()[1], group}.forward(
            weights.data(), signs.data(), out.data(), data_of(winners), data_of(moments), threads);
      });
  bind(
      module, "frozen_pooling",
      +[](Maybe stored, Rows rows, Matrix inputs, std::vector<Matrix> weights, std::vector<Matrix> norms, int64_t group,
          Out<T, 2> out, int threads) {
        FrozenPooling<T> pooling{values_of<T>(stored, rows, inputs, weights[0]), {}, group};
        for (size_t i = 0; i < weights.size(); ++i)
          pooling.layers.push_back({weights[i].data(), norms[i].data(), weights[i].shape_ptr()[1]});
        pooling.forward(out.data(), threads);
      });
  bind(
      module, "link_backward",
      +[](Maybe stored, Rows rows, Maybe inputs, Maybe first, Matrix norm, int64_t group, Matrix transposed,
          Matrix next, Matrix terms, Matrix passed, Out<T, 2> further, Out<T, 2> of_norm, Out<T, 2> sums, int threads) {
        Link<T>{values_of<T>(stored, rows, inputs, first), norm.data(), transposed.shape_ptr()[0], group}.backward(
            transposed.data(), next.data(), terms.data(), passed.data(), {further.data(), of_norm.data(), sums.data()},
            threads);
      });
  bind(
      module, "pooled_backward",
      +[](Maybe stored, Rows rows, Maybe inputs, Maybe first, Matrix norm, int64_t group, Matrix transposed,
          Matrix through, Matrix direct, In<int32_t, 2> winners, Out<T, 2> further, Out<T, 2> of_norm, Out<T, 2> sums,
          int threads) {
        Link<T>{values_of<T>(stored, rows, inputs, first), norm.data(), transposed.shape_ptr()[0], group}
            .pooled_backward(transposed.data(), through.data(), direct.data(), winners.data(),
                             {further.data(), of_norm.data(), sums.data()}, threads);
      });
}

void bind_integer_kernels(nb::module_& module) {
  bind(
      module, "voxel_neighbours",
      +[](In<int64_t, 1> keys, int64_t x_step, int64_t y_step, Out<int32_t, 2> table, int threads) {
        voxel_neighbours(keys.data(), keys.shape(0), x_step, y_step, table.data(), threads);
      });
}

}  // namespace davnet

NB_MODULE(_davnet_cpu, module) {
  davnet::bind_kernels<float>(module);
  davnet::bind_kernels<double>(module);
  davnet::bind_pooling_kernels<float>(module);
  davnet::bind_pooling_kernels<double>(module);
  davnet::bind_integer_kernels(module);
  module.def("has_fast_products", davnet::has_fast_products);
}
