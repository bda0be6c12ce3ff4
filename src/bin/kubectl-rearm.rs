//! `kubectl rearm`: why a resource is not Ready, and what to do about it.

fn main() -> std::process::ExitCode {
    kube_rearm::cli::main()
}
