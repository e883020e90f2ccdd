//! A direction in an embedding space.

use crate::error::{Error, Result};

pub const MAX_DIMENSIONS: usize = 16_384;
/// A unit vector's scale. With it no partial sum of a dot product leaves an `i32`.
const ONE: f64 = i16::MAX as f64;

/// A unit vector in 16-bit fixed point: half the memory of floats, a dot product that compiles to
/// SIMD on any target, and cosines that are right to about four places.
///
/// The empty vector stands for a text that the model refused. It is similar to nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vector(Box<[i16]>);

impl Vector {
    pub fn new(numbers: &[f32]) -> Result<Self> {
        if !(1..=MAX_DIMENSIONS).contains(&numbers.len()) {
            return Err(Error::invalid(format!(
                "`vector` has length {}; send from 1 to {MAX_DIMENSIONS} numbers",
                numbers.len()
            )));
        }
        if let Some(at) = numbers.iter().position(|number| !number.is_finite()) {
            return Err(Error::invalid(format!(
                "`vector[{at}]` is not finite; send numbers that fit a 32-bit float"
            )));
        }
        let wide = numbers.iter().map(|&number| f64::from(number));
        let norm = wide.clone().map(|number| number * number).sum::<f64>();
        if norm == 0.0 {
            return Err(Error::invalid(
                "`vector` is all zeros, which has no cosine with anything; send an embedding",
            ));
        }
        let scale = ONE / norm.sqrt();
        Ok(Self(
            wide.map(|number| (number * scale).round() as i16).collect(),
        ))
    }

    pub fn dimensions(&self) -> usize {
        self.0.len()
    }

    /// `None` between vectors of different lengths.
    pub fn cosine(&self, other: &Self) -> Option<f32> {
        (self.0.len() == other.0.len()).then(|| {
            let products =
                (self.0.iter().zip(&other.0)).map(|(&a, &b)| i32::from(a) * i32::from(b));
            (products.fold(0, i32::wrapping_add) as f32 / (ONE * ONE) as f32).clamp(-1.0, 1.0)
        })
    }

    pub fn to_bytes(&self) -> impl Iterator<Item = u8> {
        self.0.iter().flat_map(|number| number.to_le_bytes())
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (pairs, _) = bytes.as_chunks();
        Self(pairs.iter().copied().map(i16::from_le_bytes).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cosine_is_that_of_the_floats_at_any_scale() {
        let mut random = fastrand::Rng::with_seed(1);
        for (dimensions, scale) in [(1, 1.0), (3, 1e30), (384, 1e-30), (MAX_DIMENSIONS, 1.0)] {
            let mut draw = || Vec::from_iter((0..dimensions).map(|_| (random.f32() - 0.3) * scale));
            let (a, b) = (draw(), draw());
            let dot = |a: &[f32], b: &[f32]| -> f64 {
                (a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b))).sum()
            };
            let exact = dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt();
            let stored = Vec::from_iter(Vector::new(&a).unwrap().to_bytes());
            let cosine = Vector::from_bytes(&stored).cosine(&Vector::new(&b).unwrap());
            assert!((f64::from(cosine.unwrap()) - exact).abs() < 1e-4);
        }
    }
}
