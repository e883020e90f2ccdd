//! Dates as files hold them.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::limits::LATEST_TIME;

/// A Unix time, as a number or in quotes, or an ISO 8601 date, which is UTC without an offset.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "&RawValue")]
pub enum Date {
    Number(f64),
    Iso { milliseconds: u64 },
}

impl Date {
    /// For a form whose numbers are known to be milliseconds.
    pub fn exact(self) -> u64 {
        match self {
            Self::Number(number) => number as u64,
            Self::Iso { milliseconds } => milliseconds,
        }
    }

    /// As milliseconds, a number in this range would be in 1970; as seconds it is from 2001 on.
    pub fn seconds_or_milliseconds(self) -> u64 {
        match self {
            Self::Number(1e9..1e10) => self.seconds(),
            _ => self.exact(),
        }
    }

    pub fn seconds(self) -> u64 {
        match self {
            // Rounded to microseconds first, since 0.123 is stored as a little less.
            Self::Number(number @ ..1e11) => (number * 1e6).round() as u64 / 1000,
            _ => self.exact(),
        }
    }
}

impl TryFrom<&RawValue> for Date {
    type Error = &'static str;

    fn try_from(json: &RawValue) -> Result<Self, &'static str> {
        let text = json.get().trim_matches(['"', ' ']);
        let iso = || {
            let local = || Offset::UTC.to_timestamp(text.parse::<DateTime>()?);
            let time = (text.parse::<Timestamp>()).or_else(|_| local());
            let milliseconds = time.ok()?.as_millisecond().try_into().ok()?;
            Some(Self::Iso { milliseconds })
        };
        let date = match text.parse::<f64>() {
            Ok(number) => (number >= 0.0).then_some(Self::Number(number)),
            Err(_) => iso(),
        };
        (date.filter(|date| date.exact() <= LATEST_TIME))
            .ok_or("expected Unix milliseconds or an ISO 8601 date, from 1970 to 9999")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_moment_is_that_moment() {
        for json in [
            "1712000030000",
            "1712000030",
            "1.71200003e12",
            r#""1712000030000""#,
            r#""2024-04-01T19:33:50.000Z""#,
            r#""2024-04-02T03:33:50+08:00""#,
            r#""2024-04-01 19:33:50""#,
        ] {
            let date: Date = serde_json::from_str(json).unwrap();
            assert_eq!(date.seconds_or_milliseconds(), 1_712_000_030_000, "{json}");
        }
        for json in [r#""01/02/2024""#, "-1", "1e300", r#""NaN""#, "{}", "true"] {
            assert!(serde_json::from_str::<Date>(json).is_err(), "{json}");
        }
    }
}
