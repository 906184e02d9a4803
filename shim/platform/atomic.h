// Atomic access to plain integers, which is what the trace is made of.
#pragma once

#include <atomic>
#include <type_traits>

namespace libstat {

template <class T>
T load(const T& word) {
  return std::atomic_ref(const_cast<T&>(word)).load(std::memory_order_acquire);
}

template <class T>
void store(T& word, std::type_identity_t<T> value) {
  std::atomic_ref(word).store(value, std::memory_order_release);
}

// Returns the value before.
template <class T>
T fetch_add(T& word, std::type_identity_t<T> amount) {
  return std::atomic_ref(word).fetch_add(amount);
}

template <class T>
void set_bits(T& word, std::type_identity_t<T> bits) {
  std::atomic_ref(word).fetch_or(bits);
}

template <class T>
void clear_bits(T& word, std::type_identity_t<T> bits) {
  std::atomic_ref(word).fetch_and(~bits);
}

template <class T>
bool replace(T& word, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return std::atomic_ref(word).compare_exchange_strong(expected, value);
}

// True if `value` was higher.
template <class T>
bool raise_to(T& word, std::type_identity_t<T> value) {
  for (T seen = load(word); seen < value; seen = load(word)) {
    if (replace(word, seen, value)) return true;
  }
  return false;
}

// Keeps the compiler from moving stores across it, so that a kill or a signal sees them in order.
inline void keep_order() {
  std::atomic_thread_fence(std::memory_order_release);
}

}  // namespace libstat
