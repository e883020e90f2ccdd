//! What a load costs the processes involved. A figure that cannot be had is NaN.

use std::cell::RefCell;

use anyhow::{Context, Result};
use redis::InfoDict;

/// Linux reports CPU time in hundredths of a second on every architecture.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub service_seconds: f64,
    pub generator_seconds: f64,
    pub redis_seconds: f64,
    /// Those that scripts run are counted too.
    pub redis_commands: f64,
    pub redis_bytes_in: f64,
    pub redis_bytes_out: f64,
}

impl Cost {
    pub fn add_interval(&mut self, from: &Self, to: &Self) {
        self.service_seconds += to.service_seconds - from.service_seconds;
        self.generator_seconds += to.generator_seconds - from.generator_seconds;
        self.redis_seconds += to.redis_seconds - from.redis_seconds;
        self.redis_commands += to.redis_commands - from.redis_commands;
        self.redis_bytes_in += to.redis_bytes_in - from.redis_bytes_in;
        self.redis_bytes_out += to.redis_bytes_out - from.redis_bytes_out;
    }
}

pub struct Meters {
    redis: Option<RefCell<redis::Connection>>,
}

impl Meters {
    pub fn connect(redis_url: Option<&str>) -> Result<Self> {
        let connect = |url| redis::Client::open(url)?.get_connection().map(RefCell::new);
        let redis = redis_url.map(connect).transpose();
        Ok(Self {
            redis: redis.context("connecting to Redis")?,
        })
    }

    fn info(&self) -> Result<impl Fn(&str) -> f64> {
        let ask =
            |redis: &RefCell<redis::Connection>| redis::cmd("INFO").query(&mut *redis.borrow_mut());
        let info: Option<InfoDict> = self.redis.as_ref().map(ask).transpose()?;
        Ok(move |name: &str| (info.as_ref().and_then(|info| info.get(name))).unwrap_or(f64::NAN))
    }

    /// Running totals.
    pub fn cost(&self, service: Option<u32>) -> Result<Cost> {
        let info = self.info()?;
        Ok(Cost {
            service_seconds: service.and_then(cpu_seconds).unwrap_or(f64::NAN),
            generator_seconds: cpu_seconds(std::process::id()).unwrap_or(f64::NAN),
            redis_seconds: info("used_cpu_user") + info("used_cpu_sys"),
            redis_commands: info("total_commands_processed"),
            redis_bytes_in: info("total_net_input_bytes"),
            redis_bytes_out: info("total_net_output_bytes"),
        })
    }

    /// Without the clients' buffers, which come and go.
    pub fn redis_bytes(&self) -> Result<f64> {
        let info = self.info()?;
        Ok(info("used_memory") - info("mem_clients_normal"))
    }
}

pub fn cpu_seconds(pid: u32) -> Option<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let after_name = stat.rsplit_once(')')?.1.split_whitespace();
    let user_and_system = after_name.skip(11).take(2);
    let ticks: Option<f64> = user_and_system.map(|ticks| ticks.parse::<f64>().ok()).sum();
    Some(ticks? / TICKS_PER_SECOND)
}

/// `VmRSS` is the resident memory now, and `VmHWM` the most that it has been.
pub fn megabytes(pid: Option<u32>, field: &str) -> f64 {
    let read = |pid| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let line = status.lines().find(|line| line.starts_with(field))?;
        line.split_whitespace().nth(1)?.parse::<f64>().ok()
    };
    pid.and_then(read).unwrap_or(f64::NAN) * 1024.0 / 1e6
}
