# packaging/rpm lays the files out in %%{tree}, and defines the other macros.
Name: pullproof
Version: %{package_version}
Release: 1
Summary: %{package_summary}
License: Apache-2.0
AutoReqProv: no

%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none

%description
%{package_description}

%install
cp -a %{tree}/. %{buildroot}

%post
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || exit 1
  # $1 counts the versions that are here now.
  [ "$1" -eq 1 ] || /usr/bin/pullproof install --upgrade-only
fi

%preun
[ "$1" -eq 0 ] || exit 0
# After an upgrade that failed, the packaged binary may be one that does not run.
program=/opt/pullproof/bin/pullproof-last-good
[ -x "$program" ] || program=/usr/bin/pullproof
[ -e /opt/pullproof/install.json ] || "$program" --version >/dev/null 2>&1 || exit 0
if [ -d /run/systemd/system ]; then set --; else set -- --root /; fi
if ! "$program" uninstall "$@"; then
  echo "pullproof stays, since the kubelet may still need it. Run '$program uninstall' until it succeeds." >&2
  exit 1
fi

%postun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
fi

%files
%defattr(-,root,root,-)
/usr/bin/pullproof
/usr/lib/systemd/system/pullproof*
/usr/share/bash-completion/completions/pullproof
/usr/share/fish/vendor_completions.d/pullproof.fish
/usr/share/zsh/site-functions/_pullproof
%doc /usr/share/man/man1/pullproof*
%dir /usr/share/licenses/pullproof
%license /usr/share/licenses/pullproof/LICENSE
