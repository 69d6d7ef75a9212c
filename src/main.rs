fn main() -> std::process::ExitCode {
    pullproof::main()
}
