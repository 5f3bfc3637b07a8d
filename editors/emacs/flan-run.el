;;; flan-run.el --- Start Flan programs and attach to them  -*- lexical-binding: t; -*-

;;; Commentary:

;; A program runs in a Comint buffer, and the server attaches to it by itself.

;;; Code:

(require 'comint)
(require 'compile)
(require 'flan-server)

(defun flan--start (verb &rest options)
  "Run \"flan VERB FILE OPTIONS\" on the current file, and return its buffer."
  (let* ((file (or buffer-file-name (user-error "This buffer visits no file")))
         (program (flan--binary "flan"))
         (name (format "flan %s %s" verb (abbreviate-file-name file)))
         (buffer (get-buffer-create (format "*%s*" name))))
    (save-some-buffers nil (lambda () (derived-mode-p 'flan-mode)))
    (when-let* ((process (get-buffer-process buffer)))
      (unless (y-or-n-p "It is still running; end it and start again? ")
        (user-error "Left it running"))
      (delete-process process))
    (with-current-buffer buffer
      (setq default-directory (file-name-directory file))
      (let ((inhibit-read-only t)) (erase-buffer))
      (apply #'make-comint-in-buffer name buffer program nil verb file options)
      (compilation-shell-minor-mode)
      ;; A game prints without end.
      (add-hook 'comint-output-filter-functions #'comint-truncate-buffer nil t))
    (display-buffer buffer)
    buffer))

(defun flan-run ()
  "Run the current file in dev mode, so that each save reaches it."
  (interactive)
  (eglot-ensure)
  (flan--start "run" "--dev" "--park"))

(defun flan-test ()
  "Run each test in the current file."
  (interactive)
  (flan--start "test"))

(defun flan--choose-program (programs)
  "Ask which of PROGRAMS to attach to, and attach."
  (let ((choices (mapcar (lambda (program)
                           (cons (format "%s (pid %d, %s)" (plist-get program :root)
                                         (plist-get program :pid)
                                         (plist-get program :state))
                                 (plist-get program :pid)))
                         programs)))
    (unless choices (user-error "No dev program is running"))
    (let ((choice (completing-read "Attach to: " choices nil t nil nil (caar choices))))
      (flan--request :flan/attach `(:pid ,(cdr (assoc choice choices)))))))

(defun flan-attach ()
  "Attach to one of the dev programs that are running."
  (interactive)
  (flan--choose-program
   (jsonrpc-request (flan--current-server) :flan/programs (make-hash-table))))

(defun flan-detach ()
  "Leave the program running, and send it nothing more."
  (interactive)
  (let ((program (or (flan--program (flan--current-server))
                     (user-error "No program is attached"))))
    (flan--request :flan/detach `(:pid ,(plist-get program :pid)))))

(defun flan-rerun (&optional reset)
  "Run the program's main again.
With a prefix argument RESET, initialise its globals again first."
  (interactive "P")
  (flan--request :flan/rerun `(:reset ,(if reset t :json-false))))

(defun flan--report-program (server method params)
  "Report METHOD with PARAMS from SERVER, if a program has come or gone."
  (pcase method
    ('flan/didFindPrograms
     (flan--later server #'flan--choose-program (plist-get params :programs)))
    ('flan/didAttach (message "Flan: attached to %s" (plist-get params :root)))
    ('flan/didPark (message "Flan: main has ended (M-x flan-rerun)"))
    ('flan/didExit (message "Flan: the program has exited"))))

(add-hook 'flan-notification-functions #'flan--report-program)

(provide 'flan-run)
;;; flan-run.el ends here
