#include "tapdbg/json/number_text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <string_view>

// Common floats take a path without branches, since digits are as good as random and a missed branch costs as much as
// the whole conversion. It writes what std::to_chars writes, which does the rest.

namespace tapdbg {
namespace {

static_assert(std::endian::native == std::endian::little, "digits are put together in a word, the first one lowest");

using Wide = __uint128_t;

constexpr int kFractionBits = 23;
constexpr uint32_t kFractionMask = (1U << kFractionBits) - 1;
constexpr uint32_t kFirstQuickExponent = 44;  // Biased, and from 1e-25 up to 65536.
constexpr uint32_t kQuickExponents = 127 + 16;
constexpr uint64_t kEightZeros = 0x3030303030303030;

uint32_t exponent_of(uint32_t bits) { return bits << 1 >> 24; }

// The gap between floats of one exponent, times the power of ten that brings it into [0.1, 1).
struct ScaledGap {
  uint64_t gap;  // In units of 2^-64.
  int power;
};

constexpr auto kScaledGaps = [] {
  std::array<ScaledGap, 256> table{};
  for (int exponent = 1; exponent < kQuickExponents; ++exponent) {
    const int halvings = 150 - exponent;
    const int power = halvings * 30103 / 100000;  // log10(2)
    Wide fives = 1;
    for (int i = 0; i < power; ++i) fives *= 5;
    const int shift = 64 + power - halvings;
    table[exponent] = {static_cast<uint64_t>(shift >= 0 ? fives << shift : fives >> -shift), power};
  }
  return table;
}();

// Where the parts of a number go, given its decimal exponent and its count of digits.
struct Layout {
  uint8_t first_digit;  // Past "0.00" in a number below one.
  uint8_t whole_bits;   // Eight for each digit before the point.
  uint8_t point;
  uint8_t shift;  // How far the digits after the point move right.
  uint8_t after_point;
  uint8_t digits_end;
  uint8_t end;
  std::array<char, 4> suffix;  // "e-07"
};

constexpr int kLeastExponent = -26;
constexpr auto kLayouts = [] {
  std::array<std::array<Layout, 10>, 5 - kLeastExponent> table{};
  for (int exponent = kLeastExponent; exponent < 5; ++exponent) {
    for (int count = 1; count < 10; ++count) {
      const bool scientific = -exponent > (count > 1 ? 4 : 3);
      const int shown = scientific ? 0 : exponent;
      const int whole = std::max(shown + 1, 0);
      Layout& layout = table[exponent - kLeastExponent][count];
      layout.shift = 1 - std::min(shown, 0);
      layout.first_digit = whole > 0 ? 0 : layout.shift;
      layout.whole_bits = 8 * whole;
      layout.point = std::max(whole, 1);
      layout.after_point = layout.shift + whole;
      layout.digits_end = count > whole ? count + layout.shift : whole;
      layout.end = layout.digits_end + (scientific ? 4 : 0);
      layout.suffix = {'e', '-', static_cast<char>('0' - exponent / 10), static_cast<char>('0' - exponent % 10)};
    }
  }
  return table;
}();

// Normal floats below 65536 whose neighbours are equally far away, as they are unless it is a power of two.
bool is_common(uint32_t bits) {
  return exponent_of(bits) - kFirstQuickExponent < kQuickExponents - kFirstQuickExponent && (bits & kFractionMask) != 0;
}

// A float's shortest decimal: `digits`, then `last` unless that is 0, over ten to the `power`.
struct Decimal {
  uint64_t digits;
  int last;
  int power;
};

[[gnu::always_inline]] inline Decimal to_decimal(uint32_t bits) {
  const auto [gap, power] = kScaledGaps[exponent_of(bits)];
  const Wide scaled = Wide{gap} * ((bits & kFractionMask) | (kFractionMask + 1));
  const auto fraction = static_cast<uint64_t>(scaled);
  // A whole number within half a gap reads back as this float. If there is none, one more digit is always enough.
  const bool up = ~fraction < gap / 2;
  const bool longer = fraction + gap / 2 >= gap;
  const Wide tenths = Wide{fraction} * 10;
  auto last = static_cast<int>(tenths >> 64);
  last += static_cast<uint64_t>(tenths) + (last & 1) > uint64_t{1} << 63;  // A tie goes to the even digit.
  return {static_cast<uint64_t>(scaled >> 64) + up, last & -static_cast<int>(longer), power};
}

// The eight digits of `number`, one in each byte: halves, quarters and eighths are each split by one multiplication.
[[gnu::always_inline]] inline uint64_t spread_digits(uint64_t number) {
  const uint64_t high = number * 109951163 >> 40;
  const uint64_t halves = high | (number - high * 10000) << 32;
  const uint64_t hundreds = (halves * 10486 >> 20) & 0x0000007f0000007f;
  const uint64_t quarters = hundreds | (halves - hundreds * 100) << 16;
  const uint64_t tens = (quarters * 103 >> 10) & 0x000f000f000f000f;
  return tens | (quarters - tens * 10) << 8;
}

void store_word(char* out, uint64_t word) { std::memcpy(out, &word, sizeof word); }

char* copy_text(char* out, std::string_view text) { return std::copy(text.begin(), text.end(), out); }

// Takes a decimal whose digits have been spread. Later stores cover the surplus of earlier ones.
[[gnu::always_inline]] inline char* write_decimal(char* out, bool negative, Decimal decimal) {
  const size_t leading = static_cast<size_t>(__builtin_ctzll(decimal.digits)) / 8;
  const size_t trailing = static_cast<size_t>(__builtin_clzll(decimal.digits)) / 8;
  const size_t count = 9 - leading - ((trailing + 1) & -static_cast<size_t>(decimal.last == 0));
  const uint64_t digits = (decimal.digits | kEightZeros) >> 8 * leading;
  const Layout& layout = kLayouts[7 - kLeastExponent - decimal.power - leading][count];
  *out = '-';
  out += negative;
  store_word(out, kEightZeros);
  store_word(out + layout.first_digit, digits);
  store_word(out + layout.after_point, digits >> layout.whole_bits);
  out[layout.shift + 8 - leading] = static_cast<char>('0' + decimal.last);
  out[layout.point] = '.';
  std::memcpy(out + layout.digits_end, layout.suffix.data(), layout.suffix.size());
  return out + layout.end;
}

[[gnu::noinline]] char* write_rare_float(char* out, uint32_t bits) {
  // The one magnitude whose shortest text comes back wrong if it is read as a double first, as Python and jq do.
  constexpr uint32_t kRoundsTwice = 0x15ae43fd;
  const auto value = std::bit_cast<float>(bits);
  if (bits == std::bit_cast<uint32_t>(1.0F)) return copy_text(out, "1");  // Masks are full of it.
  if (bits << 1 == kRoundsTwice << 1) return copy_text(out, bits >> 31 ? "-7.0385307e-26" : "7.0385307e-26");
  if (bits << 1 == 0 || !std::isfinite(value)) return write_double(out, value);
  return std::to_chars(out, out + kNumberRoom, value).ptr;
}

char* write_zeros(char* out, size_t count) {
  constexpr std::string_view kRun = "0,0,0,0,0,0,0,0,";
  char* const end = out + 2 * count;
  do {
    std::copy(kRun.begin(), kRun.end(), out);
    out += kRun.size();
  } while (out < end);
  return end;
}

constexpr size_t kGroupSize = 64;

// The conversion is one long chain of dependent instructions. Cut into short loops, many floats are under way at once.
// Zeros, which come at random after a ReLU, are sifted out first and written as runs.
char* write_group(char* out, std::span<const float> group) {
  std::array<uint32_t, kGroupSize> bits;
  std::array<uint8_t, kGroupSize> places;
  std::array<Decimal, kGroupSize> decimals;
  size_t count = 0;
  for (size_t i = 0; i < group.size(); ++i) {
    const auto value = std::bit_cast<uint32_t>(group[i]);
    bits[count] = value;
    places[count] = i;
    count += value != 0;
  }
  for (size_t i = 0; i < count; ++i) decimals[i] = to_decimal(bits[i]);
  for (size_t i = 0; i < count; ++i) decimals[i].digits = spread_digits(decimals[i].digits);
  size_t done = 0;
  for (size_t i = 0; i < count; ++i) {
    out = write_zeros(out, places[i] - done);
    out = is_common(bits[i]) ? write_decimal(out, bits[i] >> 31, decimals[i]) : write_rare_float(out, bits[i]);
    *out++ = ',';
    done = places[i] + 1;
  }
  return write_zeros(out, group.size() - done);
}

}  // namespace

char* write_float(char* out, float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (!is_common(bits)) return write_rare_float(out, bits);
  Decimal decimal = to_decimal(bits);
  decimal.digits = spread_digits(decimal.digits);
  return write_decimal(out, bits >> 31, decimal);
}

char* write_double(char* out, double value) {
  if (std::isnan(value)) return copy_text(out, "\"NaN\"");
  if (std::isinf(value)) return copy_text(out, value > 0 ? "\"Infinity\"" : "\"-Infinity\"");
  // Python reads "-0" as the integer 0, and pandas refuses a whole number that no int64 holds.
  if (std::bit_cast<uint64_t>(value) << 1 == 0) return copy_text(out, std::signbit(value) ? "-0.0" : "0");
  if (std::abs(value) >= 1e16) return std::to_chars(out, out + kNumberRoom, value, std::chars_format::scientific).ptr;
  return std::to_chars(out, out + kNumberRoom, value).ptr;
}

char* write_integer(char* out, int64_t value) { return std::to_chars(out, out + kNumberRoom, value).ptr; }

char* write_floats(char* out, std::span<const float> values) {
  for (size_t first = 0; first < values.size(); first += kGroupSize)
    out = write_group(out, values.subspan(first, std::min(kGroupSize, values.size() - first)));
  return out;
}

}  // namespace tapdbg
