import type { NextConfig } from "next";

// Otherwise `next dev` writes files of its own into the checkout.
const config: NextConfig = { agentRules: false, experimental: { agentUpgrade: false } };

export default config;
