// The calls that a stage holds for an administrator's word, as administration sees them.

export interface ApprovalRequest {
  tool: string;
  /** JSON text, masked and escaped. */
  arguments: string;
  caller: string;
  /** The rule's own words. */
  message?: string;
}

export interface PendingApproval extends ApprovalRequest {
  id: string;
  askedAt: number;
  expiresAt: number;
}

export interface WaitingCalls {
  /** Oldest first. */
  pending(): Promise<PendingApproval[]>;
  /** Gives what was decided on, or nothing if no such call waits. */
  decide(id: string, state: "approved" | "rejected", decidedBy: string): Promise<PendingApproval | undefined>;
}
