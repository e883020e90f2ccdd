//! A direction in an embedding space.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::error::{Error, Result};

const MAX_DIMENSIONS: usize = 16_384;
/// A unit vector's scale. With it no partial sum of a dot product leaves an `i32`.
const ONE: f64 = i16::MAX as f64;

/// A vector as a caller gave it: finite, and not all zeros.
#[derive(Clone, Debug, Serialize)]
pub struct Numbers(Vec<f32>);

impl Numbers {
    pub fn dimensions(&self) -> usize {
        self.0.len()
    }

    pub fn direction(&self) -> Vector {
        Vector::new(&self.0)
    }

    /// Refuses any length but the `expected` one, which is the model's or else the user's.
    pub fn check_length(&self, expected: Option<usize>, model: Option<&str>) -> Result<()> {
        let length = self.0.len();
        let Some(expected) = expected.filter(|&expected| expected != length) else {
            return Ok(());
        };
        let others = model.map_or("this user's vectors".into(), |model| {
            format!("the vectors of the model {model}")
        });
        Err(Error::invalid(format!(
            "`vector` has the wrong length: {length} dimensions, where {others} have {expected}"
        )))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0
            .iter()
            .flat_map(|number| number.to_le_bytes())
            .collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (numbers, _) = bytes.as_chunks();
        Self(numbers.iter().copied().map(f32::from_le_bytes).collect())
    }

    /// Reads the items as text: the JSON parser would call `1e999` a syntax error, and JavaScript
    /// sends `null` for NaN.
    fn parse(json: &str) -> Result<Self, String> {
        let items = (json
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']')))
        .ok_or("expected an array of numbers")?;
        let items = items.trim().split_terminator(',');
        if !(1..=MAX_DIMENSIONS).contains(&items.clone().count()) {
            return Err(format!("its length must be from 1 to {MAX_DIMENSIONS}"));
        }
        let number = |(at, item): (usize, &str)| {
            let finite = item.trim().parse().ok().filter(|x: &f32| x.is_finite());
            finite.ok_or_else(|| format!("item {at} is not a finite 32-bit number"))
        };
        let numbers: Vec<f32> = items.enumerate().map(number).collect::<Result<_, _>>()?;
        if numbers.iter().all(|&number| number == 0.0) {
            return Err("it is all zeros, which has no cosine with anything".into());
        }
        Ok(Self(numbers))
    }
}

impl<'de> Deserialize<'de> for Numbers {
    fn deserialize<D: Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
        Self::parse(Box::<RawValue>::deserialize(field)?.get()).map_err(serde::de::Error::custom)
    }
}

/// A unit vector in 16-bit fixed point: half the memory of floats, a dot product that compiles to
/// SIMD on any target, and cosines that are right to about four places.
///
/// The empty vector stands for a text that the model refused. It is similar to nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vector(Box<[i16]>);

impl Vector {
    /// The direction of finite `numbers`; the empty vector if they are all zeros.
    pub fn new(numbers: &[f32]) -> Self {
        let wide = numbers.iter().map(|&number| f64::from(number));
        let norm = wide.clone().map(|number| number * number).sum::<f64>();
        if norm == 0.0 {
            return Self::default();
        }
        let scale = ONE / norm.sqrt();
        Self(wide.map(|number| (number * scale).round() as i16).collect())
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
            let stored = Vec::from_iter(Vector::new(&a).to_bytes());
            let cosine = Vector::from_bytes(&stored).cosine(&Vector::new(&b));
            assert!((f64::from(cosine.unwrap()) - exact).abs() < 1e-4);
        }
    }
}
