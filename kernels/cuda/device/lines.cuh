// The jobs that walk along one axis.
#pragma once

namespace oarlock::cuda {

template <typename T>
void Do(const Scan& job, int64_t line) {
  const auto [length, inner] = job.lines;
  const int64_t within = TakeDigit(line, inner);
  auto total = Identity<Wide<T>>(job.fold);
  for (int64_t i = 0; i < length; ++i) {
    const int64_t at = (line * length + (job.reverse ? length - 1 - i : i)) * inner + within;
    const Wide<T> before = total;
    total = Combine(job.fold, total, Read<T>(job.x, at));
    Write<T>(job.y, at, job.exclusive ? before : total);
  }
}

// Each position counts those that go before it, and so finds its own place.
template <typename T>
void Do(const Sort& job, int64_t item) {
  const int64_t length = job.lines.length;
  const int64_t inner = job.lines.inner;
  const int64_t within = TakeDigit(item, inner);
  const int64_t own = TakeDigit(item, length);
  const auto offset = [&](int64_t i) { return (item * length + i) * inner + within; };
  const int64_t position = job.sorted ? job.sorted[offset(own)] : own;
  const Wide<T> key = Read<T>(job.keys, offset(position));
  const auto goes_before = [&](int64_t other) {
    const Wide<T> rival = Read<T>(job.keys, offset(other));
    const bool less = rival < key || (key != key && rival == rival);
    const bool more = key < rival || (rival != rival && key == key);
    return less || more ? more == job.descending : other < position;
  };
  int64_t place = own / job.run * job.run;
  if (!job.sorted) {
    const int64_t end = Least(place + job.run, length);
    for (int64_t other = place; other < end; ++other) place += goes_before(other);
  } else {
    const int64_t twin = ((own / job.run) ^ 1) * job.run;
    int64_t low = twin;
    for (int64_t high = Least(twin + job.run, length); low < high;) {
      const int64_t middle = (low + high) / 2;
      if (goes_before(job.sorted[offset(middle)])) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    place = Least(place, twin) + (own - place) + (low - twin);
  }
  job.order[offset(place)] = position;
}

template <typename From, typename To>
void Do(const Blend& job, int64_t item) {
  const auto [length, inner] = job.lines;
  const int64_t first = TakeDigit(item, DivideUp(inner, kLanes)) * kLanes;
  const int64_t position = TakeDigit(item, length);
  const From* source =
      static_cast<const From*>(job.source) + item * job.source_length * inner + first;
  Lanes<float> sum = {};
#pragma unroll 1
  for (int64_t next = job.starts[position]; next < job.starts[position + 1]; ++next) {
    const Blend::Tap tap = job.taps[next];
    sum = Each([&](float total, From x) { return total + tap.weight * Widen(x); }, sum,
               LoadSome(source + tap.source * inner, inner - first));
  }
  To* target = static_cast<To*>(job.target) + (item * length + position) * inner + first;
  StoreSome(ConvertEach<To>(sum), target, inner - first);
}

}  // namespace oarlock::cuda
