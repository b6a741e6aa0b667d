import { identity } from "./client";

// These only keep the console from offering what would be refused. The broker decides.
const hasTag = (...tags: string[]) => tags.some((tag) => identity.value?.tags.includes(tag));

export const isAdministrator = () => hasTag("administrator");
export const isMonitor = () => hasTag("administrator", "monitoring");
export const isPolicymaker = () => hasTag("administrator", "policymaker");
