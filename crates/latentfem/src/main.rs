fn main() -> std::process::ExitCode {
    latentfem::cli::main(std::env::args_os()).into()
}
