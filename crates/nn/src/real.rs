//! The two floating-point types, for code that is written once for both.

use fearless_simd::{SimdFloatElement, prelude::*};

pub trait Real: SimdFloatElement + Into<f64> + Send + Sync + 'static {
    /// The degree of the series for `exp` that reaches this precision.
    const DEGREE: usize;
    /// Adding this rounds to an integer and leaves it, biased as an exponent, in the low bits.
    const ROUND: f64;
    /// `exp` levels off below this, so that products stay clear of the slow subnormal numbers.
    const LEAST: f64;

    fn of(value: f64) -> Self;

    /// Two to the power of what `ROUND` was added to.
    fn power_of_two<S: Simd>(rounded: Self::Native<S>) -> Self::Native<S>;
}

impl Real for f32 {
    const DEGREE: usize = 6;
    const ROUND: f64 = (3 << 22) as f64 + 127.0;
    const LEAST: f64 = -25.0;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn power_of_two<S: Simd>(rounded: S::f32s) -> S::f32s {
        S::f32s::from_bits(rounded.to_bits() << 23)
    }
}

impl Real for f64 {
    const DEGREE: usize = 12;
    const ROUND: f64 = (3u64 << 51) as f64 + 1023.0;
    const LEAST: f64 = -40.0;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn power_of_two<S: Simd>(rounded: S::f64s) -> S::f64s {
        S::f64s::from_bits(rounded.to_bits() << 52)
    }
}

const INVERSE_FACTORIALS: [f64; 13] = {
    let (mut table, mut k) = ([1.0; 13], 1);
    while k < table.len() {
        table[k] = table[k - 1] / k as f64;
        k += 1;
    }
    table
};

/// `exp(x)` for `x` below 80.
#[inline(always)]
pub(crate) fn exp<T: Real, S: Simd>(simd: S, x: T::Native<S>) -> T::Native<S> {
    let least = T::Native::<S>::splat(simd, T::of(T::LEAST));
    let x = x.simd_lt(least).select(least, x);
    let rounded = x.mul_add(T::of(std::f64::consts::LOG2_E), T::of(T::ROUND));
    let rest = (rounded - T::of(T::ROUND)).mul_add(T::of(-std::f64::consts::LN_2), x);
    let mut series = T::Native::<S>::splat(simd, T::of(INVERSE_FACTORIALS[T::DEGREE]));
    for power in (0..T::DEGREE).rev() {
        series = series.mul_add(rest, T::of(INVERSE_FACTORIALS[power]));
    }
    series * T::power_of_two(rounded)
}

#[inline(always)]
pub(crate) fn tanh<T: Real, S: Simd>(simd: S, x: T::Native<S>) -> T::Native<S> {
    let one = T::Native::<S>::splat(simd, T::of(1.0));
    let small = exp::<T, S>(simd, x.abs() * T::of(-2.0));
    ((one - small) / (one + small)).copysign(x)
}
