/** Why a server cannot be used. Advice is chosen by this, and never by the wording of a message. */
export type Reason =
  // The config
  | "variable_unset"
  | "variable_command_failed"
  | "file_unreadable"
  | "no_caller_variables"
  // A program
  | "command_not_found"
  | "not_executable"
  | "no_working_directory"
  | "exited"
  | "no_sandbox"
  // The network
  | "unknown_host"
  | "connection_refused"
  | "certificate_invalid"
  | "certificate_untrusted"
  | "certificate_needed"
  | "tls_files"
  | "not_tls"
  // A remote server
  | "http_status"
  | "redirected"
  | "rate_limited"
  | "bad_encoding"
  | "other_origin"
  | "wrong_transport"
  | "login_needed"
  | "scope_needed"
  | "no_oauth"
  // Any server
  | "start_timeout"
  | "no_answer";

/** A failure as it is kept for reports, with its secrets masked. */
export interface Problem {
  message: string;
  reason?: Reason;
  httpStatus?: number;
  /** When a running gateway last met it, on the wall clock. */
  at?: number;
}
