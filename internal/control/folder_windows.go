package control

import (
	"io/fs"
	"os"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"
)

// restrictToOwner replaces the folder's inherited access list with one, for the
// socket to inherit, that names only this account. Windows ignores Mkdir's mode.
func restrictToOwner(folder string, _ fs.FileInfo) error {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return err
	}
	descriptor, err := windows.SecurityDescriptorFromString("D:P(A;OICI;FA;;;" + user.User.Sid.String() + ")")
	if err != nil {
		return err
	}
	list, _, err := descriptor.DACL()
	if err != nil {
		return err
	}
	return windows.SetNamedSecurityInfo(folder, windows.SE_FILE_OBJECT,
		windows.DACL_SECURITY_INFORMATION|windows.PROTECTED_DACL_SECURITY_INFORMATION, nil, nil, list, nil)
}

// linkFolder makes a junction, since a symbolic link takes a privilege.
func linkFolder(folder, link string) error {
	if err := os.Mkdir(link, 0o700); err != nil {
		return err
	}
	file, err := winio.OpenForBackup(link, windows.GENERIC_WRITE, 0, windows.OPEN_EXISTING)
	if err != nil {
		return err
	}
	defer file.Close()
	point := winio.EncodeReparsePoint(&winio.ReparsePoint{Target: folder, IsMountPoint: true})
	var returned uint32
	return windows.DeviceIoControl(windows.Handle(file.Fd()), windows.FSCTL_SET_REPARSE_POINT,
		&point[0], uint32(len(point)), nil, 0, &returned, nil)
}
