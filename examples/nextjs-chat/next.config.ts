import type { NextConfig } from "next";

// Otherwise `next dev` writes files of its own into the checkout.
const config: NextConfig = { agentRules: false };

export default config;
